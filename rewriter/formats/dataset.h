#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"
#include "rewriter/graph/tensor_type.h"

namespace quantize {

// Samples for the inputs of a model.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  // One tensor per input, whose first axis counts samples, even for an input that is a scalar. Thread-safe.
  virtual absl::StatusOr<std::vector<Tensor>> Read(int64_t first, int64_t count) const = 0;
  // False if samples differ in shape, so that they must be read one at a time.
  virtual bool is_uniform() const { return true; }
};

// One tensor per input; all have the same, non-zero number of rows.
std::unique_ptr<Dataset> InMemoryDataset(std::vector<Tensor> tensors);

// How an image file becomes a sample: resize, crop, reorder the channels, then (pixel - mean) * scale, where pixels
// run from 0 to 255. Images for a float input are refused unless `mean` or `scale` is stated.
struct Preprocessing {
  struct Size {
    int height = 0;
    int width = 0;
  };

  // Bilinear. A width of 0 makes `height` the length of the shorter side, and keeps the proportions.
  std::optional<Size> resize;
  // From the centre.
  std::optional<Size> crop;
  bool bgr = false;
  // Empty, one value, or one per channel in the model's order.
  std::vector<float> mean;
  std::vector<float> scale;
};

struct DataInput {
  std::string name;
  // The first axis is the batch, of any size.
  TensorType type;
};

// Takes a .npy file, a .npz file keyed by input name, or a folder of .npy, .npz, JPEG, PNG or wav files, which are
// taken in the order of their paths. Samples are read on demand and converted to the type of their input.
absl::StatusOr<std::unique_ptr<Dataset>> OpenDataset(const std::filesystem::path& path,
                                                     const std::vector<DataInput>& inputs,
                                                     const Preprocessing& preprocessing = {});

// The files that OpenDataset() reads.
absl::StatusOr<std::vector<std::filesystem::path>> FilesOfDataset(const std::filesystem::path& path);

}  // namespace quantize
