#pragma once

#include "rewriter/runtime/fused/sliding.h"
#include "rewriter/runtime/fused/step.h"

namespace quantize::fused {

// A convolution, depthwise or dense layer with all that its epilogue absorbs. Input 0 is the data.
class LayerStep final : public Step {
 public:
  enum class Form { kConvolution, kDepthwise, kDense };

  std::string kind() const override;
  std::optional<Dims> Infer(Views in) const override;
  bool IsPerSample(Views in) const override;
  int64_t MultiplyAdds(Views in, const View& out) const override;
  void Prepare(const kernels::KernelSet& kernels, kernels::WeightStore& store) override;
  void Run(kernels::Context& context, Views in, const View& out) const override;
  bool WritesStrided() const override { return true; }

  int rank() const { return form == Form::kDense ? 2 : 4; }
  int64_t channels() const { return spec.output_channels; }
  // Appends an input and returns its index.
  int AddInput(Value value);

  Form form = Form::kConvolution;
  Sliding sliding;
  // Prepare() fills in its spans and geometry from the other fields.
  kernels::LayerSpec spec;
  // Float or codes, with the output channels last.
  Tensor weights;
  std::vector<int32_t> bias;
  std::vector<float> scale, offset;
  // A scale for each output pixel, shaped [1, height, width, 1].
  std::optional<Tensor> scale_map;
  // Indices of further inputs: a tensor to add, and a scale for each sample or for each sample and channel.
  std::optional<int> residual, peak;
  // And the paddings of a SpaceToBatchND and the crops of a BatchToSpaceND, which the graph may compute.
  std::optional<int> block_margins, block_crops;

 private:
  std::optional<kernels::Window> Place(Views in) const;
  bool PeakFits(const View& peaks, int64_t batch) const;

  std::unique_ptr<kernels::Layer> packed_;
};

// The layer whose codes `rounding` makes.
std::unique_ptr<LayerStep> MatchLayerCodes(const GraphReader& reader, const Rounding& rounding);

// The integer or float layer that computes a float value.
std::unique_ptr<LayerStep> MatchLayerFloats(const GraphReader& reader, Value value);

}  // namespace quantize::fused
