#pragma once

// The steps without weights. Each takes its operands in the order that its comment names them.

#include "quant_kernels/operators.h"
#include "rewriter/runtime/fused/sliding.h"
#include "rewriter/runtime/fused/step.h"

namespace quantize::fused {

// The axes of a reduction, as its node gives them.
struct Reduction {
  Ints axes;
  bool keep_dims;

  // The input as matrices whose rows are reduced; nothing unless the axes are neighbours.
  std::optional<kernels::Matrices> Split(const Dims& dims) const;
  Dims Reduce(const Dims& dims) const;
};

// Codes through a table.
class TableStep final : public Step {
 public:
  explicit TableStep(const kernels::CodeTable& table) : table_(table) {}
  std::string kind() const override { return "table"; }
  std::optional<Dims> Infer(Views in) const override { return in[0]->dims; }
  void Run(kernels::Context& context, Views in, const View& out) const override;

  const kernels::CodeTable& table() const { return table_; }

 private:
  kernels::CodeTable table_;
};

// Floats times a constant that IsPerChannel, as codes.
StepPtr NewQuantize(Tensor factors, kernels::CodeRange range);
// Floats times limit / peaks, as codes. The peaks have a value for each sample, or each sample and channel.
StepPtr NewQuantizeByPeaks(float limit, kernels::CodeRange range);
// The largest of `floor` and the reduced floats or their magnitudes.
StepPtr NewPeaks(Reduction reduction, bool magnitude, float floor);
StepPtr NewDequantize(kernels::CodeScale scale);
// Two tensors of codes, broadcast: their sum, or with `product_factor` their product.
StepPtr NewBinary(kernels::CodeScale a, kernels::CodeScale b, std::optional<float> product_factor,
                  kernels::CodeRange range);
// The sum of centred codes times a constant that IsPerChannel, as codes.
StepPtr NewSum(Reduction reduction, int zero_point, Tensor factors, kernels::CodeRange range);
// Tensors of one type, each of codes perhaps through its table.
StepPtr NewConcat(int64_t axis, std::vector<std::optional<kernels::CodeTable>> tables);
StepPtr NewMaxPool(Sliding sliding, uint8_t pad_code);
StepPtr NewFloatMaxPool(Sliding sliding, float pad_value);
StepPtr NewFloatAveragePool(Sliding sliding);
StepPtr NewFloatMean(Reduction reduction);
StepPtr NewSoftmax();
// Two stacks of as many float matrices.
StepPtr NewFloatMatMul(bool transpose_second);
StepPtr NewPad(Margins margins, uint8_t pad_code);
// The first input of a node that only changes its shape or type; `others` are the node's constant inputs.
StepPtr NewAlias(const Node& node, std::vector<Tensor> others);

// The step that computes `value`, with its inputs and output set; null if no recipe ends there.
StepPtr MatchStep(const GraphReader& reader, Value value);

}  // namespace quantize::fused
