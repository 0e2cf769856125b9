#pragma once

#include "rewriter/formats/dataset.h"
#include "rewriter/formats/npy.h"

namespace quantize {

// The samples in one file. Opening it reads no more than its header. Errors do not name the file.
class SampleFile : public Dataset {
 public:
  // The shape of one sample, for each input.
  virtual std::vector<Dims> sample_dims() const = 0;
};

using OpenedFile = absl::StatusOr<std::unique_ptr<SampleFile>>;

OpenedFile OpenArrays(const std::filesystem::path& path, const std::vector<DataInput>& inputs,
                      const Preprocessing& preprocessing);
// Tensors in memory, taken as the arrays of a file are.
OpenedFile OpenTensors(const NamedTensors& tensors, const std::vector<DataInput>& inputs,
                       const Preprocessing& preprocessing);
OpenedFile OpenImage(const std::filesystem::path& path, const DataInput& input, const Preprocessing& preprocessing);
OpenedFile OpenWav(const std::filesystem::path& path, const DataInput& input, const Preprocessing& preprocessing);
// The file's bytes are the sample.
OpenedFile OpenEncoded(const std::filesystem::path& path, const DataInput& input);

// Whether `input` takes samples of this shape.
bool TakesSample(const DataInput& input, const Dims& sample);

// `sample` behind a first axis of `count`.
Dims WithBatch(int64_t count, Dims sample);

// Fails if values would be lost on the way to an integer type.
absl::StatusOr<Tensor> ConvertFor(const DataInput& input, const Tensor& tensor);

// "input 'x' takes float[?,10]"
std::string Describe(const DataInput& input);

}  // namespace quantize
