// Finds the recipe that ends at a value. A recipe may share nodes with others; what it needs of them it computes anew.

#include <algorithm>
#include <limits>
#include <numeric>

#include "rewriter/runtime/fused/float_chain.h"
#include "rewriter/runtime/fused/layer_step.h"
#include "rewriter/runtime/fused/op_steps.h"

namespace quantize::fused {
namespace {

using kernels::CodeRange;
using kernels::CodeTable;

StepPtr Reading(std::vector<Value> inputs, StepPtr step) {
  step->inputs = std::move(inputs);
  return step;
}

std::optional<Reduction> MatchReduction(const GraphReader& reader, const Node* node) {
  const std::optional<Ints> axes = node != nullptr ? reader.Indices(node->input(1)) : std::nullopt;
  if (!axes) return std::nullopt;
  const Reduction reduction = {*axes, node->attr<bool>("keep_dims")};
  // An unknown rank is taken to be an image's, until the step sees the real one.
  const Shape& shape = node->input(0).shape();
  if (!reduction.Split(Dims(shape.has_rank() ? shape.rank() : 4, 1))) return std::nullopt;
  return reduction;
}

bool IsPerChannelOf(const Tensor& constant, Value operand) {
  return constant.rank() == 0 || IsPerChannel(constant, operand.shape().rank(), operand.shape().dim(-1));
}

bool IsSingle(const Tensor& constant, Value operand) {
  return constant.size() == 1 && IsPerChannelOf(constant, operand);
}

StepPtr MatchConcat(const GraphReader& reader, const Node& node, std::optional<CodeRange> rescaled) {
  const Ints axis = reader.Indices(node.inputs().back()).value_or(Ints());
  if (axis.size() != 1 || node.num_inputs() < 2) return nullptr;
  std::vector<Value> parts(node.inputs().begin(), node.inputs().end() - 1);
  std::vector<std::optional<CodeTable>> tables(parts.size());
  const CodeTable unchanged = kernels::RescalingTable({}, 1, {});
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].dtype() != node.output().dtype()) return nullptr;
    if (!rescaled) continue;
    const std::optional<ScaledCodes> part = reader.Dequantized(parts[i]);
    if (!part) return nullptr;
    parts[i] = part->codes;
    const CodeTable table = kernels::RescalingTable(part->scale, 1, *rescaled);
    if (table != unchanged) tables[i] = table;
  }
  return Reading(parts, NewConcat(axis[0], std::move(tables)));
}

// The codes of x * factors.
StepPtr MatchScaledCodes(const GraphReader& reader, Value x, const Tensor& factors, CodeRange range) {
  if (!IsPerChannelOf(factors, x)) return nullptr;
  if (const std::optional<ScaledCodes> codes = reader.Dequantized(x); codes && factors.size() == 1) {
    return Reading({codes->codes},
                   std::make_unique<TableStep>(kernels::RescalingTable(codes->scale, factors.floats()[0], range)));
  }
  const Node* rint = reader.Op(x, {"Rint"});
  if (const Node* mul = rint != nullptr ? reader.Op(rint->input(0), {"Mul"}) : nullptr) {
    const std::optional<ScaledCodes> a = reader.Centered(mul->input(0)), b = reader.Centered(mul->input(1));
    if (a && b && factors.size() == 1) {
      return Reading({a->codes, b->codes}, NewBinary(a->scale, b->scale, factors.floats()[0], range));
    }
  }
  if (const std::optional<Reduction> reduction = MatchReduction(reader, reader.Op(x, {"Sum"}))) {
    if (const std::optional<ScaledCodes> codes = reader.Centered(x.node->input(0))) {
      return Reading({codes->codes}, NewSum(*reduction, codes->scale.zero_point, factors, range));
    }
  }
  return Reading({x}, NewQuantize(factors, range));
}

StepPtr MatchProductCodes(const GraphReader& reader, const Node& mul, CodeRange range) {
  if (const std::optional<WithConstant> scaled = reader.SplitConstant(&mul)) {
    return MatchScaledCodes(reader, scaled->operand, *scaled->constant, range);
  }
  for (const int side : {0, 1}) {
    const Node* ratio = reader.Op(mul.input(1 - side), {"RealDiv"});
    if (const std::optional<float> limit = ratio != nullptr ? reader.Scalar(ratio->input(0)) : std::nullopt) {
      return Reading({mul.input(side), ratio->input(1)}, NewQuantizeByPeaks(*limit, range));
    }
  }
  return nullptr;
}

StepPtr MatchRounding(const GraphReader& reader, const Rounding& rounding) {
  const auto& [x, range] = rounding;
  StepPtr step = MatchLayerCodes(reader, rounding);
  if (step != nullptr) return step;
  if (const Node* mul = reader.Op(x, {"Mul"})) {
    step = MatchProductCodes(reader, *mul, range);
  } else if (const Node* concat = reader.Op(x, {"ConcatV2"})) {
    step = MatchConcat(reader, *concat, range);
  } else if (const Node* add = reader.Op(x, {"Add", "AddV2"})) {
    const std::optional<ScaledCodes> a = reader.Dequantized(add->input(0)), b = reader.Dequantized(add->input(1));
    if (a && b) step = Reading({a->codes, b->codes}, NewBinary(a->scale, b->scale, std::nullopt, range));
  }
  return step != nullptr ? std::move(step) : MatchScaledCodes(reader, x, Tensor::Scalar(1.0f), range);
}

StepPtr MatchTable(const GraphReader& reader, const Node& gather) {
  const Tensor* entries = reader.Constant(gather.input(0), DType::kQuint8);
  const Value codes = reader.Converted(gather.input(1), "Cast", DType::kQuint8, DType::kInt32);
  if (entries == nullptr || entries->dims() != Dims{256} || !codes || reader.Indices(gather.input(2)) != Ints{0} ||
      gather.attr<int64_t>("batch_dims") != 0) {
    return nullptr;
  }
  CodeTable table;
  std::copy_n(entries->data<uint8_t>(), table.size(), table.begin());
  return Reading({codes}, std::make_unique<TableStep>(table));
}

StepPtr MatchMaxPool(const GraphReader& reader, const Node& pool) {
  std::optional<Sliding> sliding = Sliding::Of(pool);
  if (!sliding || pool.input(0).dtype() != pool.output().dtype()) return nullptr;
  const bool floats = pool.output().dtype() == DType::kFloat;
  const float lowest = floats ? -std::numeric_limits<float>::infinity() : 0;
  std::optional<Padded> padded = MatchPadded(reader, pool.input(0));
  // The window's own padding counts for nothing, as only a margin of the lowest value does.
  if (!padded || (padded->value != lowest && sliding->window.padding != Padding::kValid))
    padded = {pool.input(0), {}, lowest};
  sliding->margins = padded->margins;
  return Reading({padded->image}, floats ? NewFloatMaxPool(*sliding, padded->value)
                                         : NewMaxPool(*sliding, static_cast<uint8_t>(padded->value)));
}

StepPtr MatchFloatPool(const GraphReader& reader, const Node& pool) {
  if (pool.Is("MaxPool")) return MatchMaxPool(reader, pool);
  if (pool.Is("AvgPool")) {
    const std::optional<Sliding> sliding = Sliding::Of(pool);
    return sliding ? Reading({pool.input(0)}, NewFloatAveragePool(*sliding)) : nullptr;
  }
  const std::optional<Reduction> reduction = MatchReduction(reader, &pool);
  return reduction ? Reading({pool.input(0)}, NewFloatMean(*reduction)) : nullptr;
}

StepPtr MatchCodes(const GraphReader& reader, Value value) {
  if (const std::optional<Rounding> rounding = reader.Rounded(value)) return MatchRounding(reader, *rounding);
  if (const Node* gather = reader.Op(value, {"GatherV2"})) return MatchTable(reader, *gather);
  if (const Node* pool = reader.Op(value, {"QuantizedMaxPool"})) return MatchMaxPool(reader, *pool);
  const std::optional<Padded> padded = MatchPadded(reader, value);
  return padded ? Reading({padded->image}, NewPad(padded->margins, static_cast<uint8_t>(padded->value))) : nullptr;
}

StepPtr MatchPeaks(const GraphReader& reader, Value value) {
  const std::optional<WithConstant> floored = reader.SplitConstant(reader.Op(value, {"Maximum"}));
  if (!floored || floored->constant->rank() != 0) return nullptr;
  const std::optional<Reduction> reduction = MatchReduction(reader, reader.Op(floored->operand, {"Max"}));
  if (!reduction) return nullptr;
  const Value reduced = floored->operand.node->input(0);
  const Node* abs = reader.Op(reduced, {"Abs"});
  return Reading({abs != nullptr ? abs->input(0) : reduced},
                 NewPeaks(*reduction, abs != nullptr, floored->constant->floats()[0]));
}

// What a Transpose of only the last two axes reads.
Value Untransposed(const GraphReader& reader, Value value) {
  const Node* transpose = reader.Op(value, {"Transpose"});
  if (transpose == nullptr || value.shape().rank() < 2) return {};
  Ints order(value.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.back());
  return reader.Indices(transpose->input(1)) == order ? transpose->input(0) : Value();
}

StepPtr MatchFloatMatMul(const GraphReader& reader, const Node& node) {
  const Dims &a = node.input(0).shape().dims(), &b = node.input(1).shape().dims();
  if (node.attr<bool>("adj_x") || node.input(0).dtype() != DType::kFloat || node.input(1).dtype() != DType::kFloat ||
      a.size() < 3 || a.size() != b.size() || !std::equal(a.begin(), a.end() - 2, b.begin())) {
    return nullptr;
  }
  const bool transposed = node.attr<bool>("adj_y");
  if (const Value source = Untransposed(reader, node.input(1))) {
    return Reading({node.input(0), source}, NewFloatMatMul(!transposed));
  }
  return Reading(node.inputs(), NewFloatMatMul(transposed));
}

StepPtr MatchFloats(const GraphReader& reader, Value value) {
  if (StepPtr layer = MatchLayerFloats(reader, value)) return layer;
  if (const Node* product = reader.Op(value, {"BatchMatMul", "BatchMatMulV2"}))
    return MatchFloatMatMul(reader, *product);
  if (const Node* softmax = reader.Op(value, {"Softmax"})) return Reading({softmax->input(0)}, NewSoftmax());
  if (const Node* pool = reader.Op(value, {"MaxPool", "AvgPool", "Mean"})) return MatchFloatPool(reader, *pool);
  if (const std::optional<ScaledCodes> codes = reader.Dequantized(value)) {
    return Reading({codes->codes}, NewDequantize(codes->scale));
  }
  const std::optional<WithConstant> scaled = reader.SplitConstant(reader.Op(value, {"Mul"}));
  if (const std::optional<ScaledCodes> codes = scaled ? reader.Centered(scaled->operand) : std::nullopt) {
    if (!IsSingle(*scaled->constant, scaled->operand)) return nullptr;
    return Reading({codes->codes}, NewDequantize({codes->scale.zero_point, scaled->constant->floats()[0]}));
  }
  return MatchPeaks(reader, value);
}

// The ops that move codes and floats alike.
StepPtr MatchMovement(const GraphReader& reader, Value value) {
  if (const Node* concat = reader.Op(value, {"ConcatV2"})) return MatchConcat(reader, *concat, std::nullopt);
  const Node* node = reader.Op(value, {"Reshape", "Squeeze", "ExpandDims", "Identity"});
  if (node == nullptr || node->input(0).dtype() != value.dtype()) return nullptr;
  std::vector<Tensor> others;
  for (int i = 1; i < node->num_inputs(); ++i) {
    const Tensor* constant = reader.Constant(node->input(i));
    if (constant == nullptr) return nullptr;
    others.push_back(*constant);
  }
  return Reading({node->input(0)}, NewAlias(*node, std::move(others)));
}

}  // namespace

StepPtr MatchStep(const GraphReader& reader, Value value) {
  if (value.dtype() != DType::kQuint8 && value.dtype() != DType::kFloat) return nullptr;
  StepPtr step = value.dtype() == DType::kQuint8 ? MatchCodes(reader, value) : MatchFloats(reader, value);
  if (step == nullptr) step = MatchMovement(reader, value);
  if (step == nullptr && value.dtype() == DType::kFloat) {
    step = MatchFloatChain(reader, value, [&](Value start) { return MatchFloats(reader, start) != nullptr; });
  }
  if (step != nullptr) step->output = value;
  return step;
}

}  // namespace quantize::fused
