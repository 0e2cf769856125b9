#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quant_kernels/context.h"
#include "quant_kernels/layer.h"
#include "rewriter/graph/node.h"

namespace quantize::fused {

// A tensor in memory that the engine manages.
struct View {
  Dims dims;
  uint8_t* data = nullptr;
  // Elements from one row of the last axis to the next, if the tensor lies within a wider one; else 0.
  int64_t row_stride = 0;
  // The same for every sample of a batch. An int32 input counts as such, and has its data when shapes are inferred.
  bool constant = false;

  int rank() const { return static_cast<int>(dims.size()); }
  // The product of the axes from `first` up to `end`.
  int64_t Count(int first, int end) const;
  int64_t size() const { return Count(0, rank()); }
  float* floats() const { return reinterpret_cast<float*>(data); }
};

using Views = std::span<const View* const>;

// Some nodes of a graph, run as one call to the kernels.
class Step {
 public:
  virtual ~Step() = default;

  virtual std::string kind() const = 0;
  // Nothing if the step cannot take inputs of these shapes, whether or not its nodes can. No input is empty.
  virtual std::optional<Dims> Infer(Views in) const = 0;
  // Whether a slice of the first axis of the output depends only on the same slice of the inputs.
  virtual bool IsPerSample(Views in) const;
  virtual int64_t MultiplyAdds(Views /*in*/, const View& /*out*/) const { return 0; }
  virtual void Prepare(const kernels::KernelSet& /*kernels*/, kernels::WeightStore& /*store*/) {}
  virtual void Run(kernels::Context& context, Views in, const View& out) const = 0;

  // The output is the first input's memory under another shape or type.
  virtual bool IsAlias() const { return false; }
  // Run() honours the output's row_stride.
  virtual bool WritesStrided() const { return false; }
  // Where in each row of the output an input's rows go unchanged, if they do.
  virtual std::optional<int64_t> CopyOffset(Views /*in*/, int /*index*/) const { return std::nullopt; }

  std::vector<Value> inputs;
  Value output;
};

using StepPtr = std::unique_ptr<Step>;

// With this port, a Value names codes that steps exchange and that no node computes.
inline constexpr int kSparePort = -1;

// Steps read int32 values only as parameters that shapes depend on.
inline bool IsParameter(DType dtype) { return dtype == DType::kInt32; }

int64_t ElementBytes(Value value);

// Whether a constant holds one value, or one for each of `channels` along its last axis, and leaves the shape of an
// operand of `rank` as it is.
bool IsPerChannel(const Tensor& constant, int rank, int64_t channels);

// Nothing if the shapes do not broadcast.
std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b);

// IsPerSample() for a step that broadcasts all its inputs against each other.
bool BroadcastsWithinSamples(Views in);

kernels::ImageShape AsImages(const Dims& dims);

}  // namespace quantize::fused
