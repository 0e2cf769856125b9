#include "rewriter/runtime/fused/graph_reader.h"

#include <algorithm>
#include <cmath>

#include "rewriter/ops/ops.h"

namespace quantize::fused {
namespace {

// Times a code of 8 bits, a scale of this many still fits the 24 bits of a float.
constexpr int kScaleBits = 15;

bool HasDefaultMode(const Node& node) {
  return node.attr<std::string>("mode", "MIN_COMBINED") == "MIN_COMBINED" && node.attr<int64_t>("axis", -1) == -1 &&
         !node.attr<bool>("narrow_range");
}

}  // namespace

GraphReader::GraphReader(const std::vector<const Node*>& order, const std::vector<Value>& feeds,
                         const std::vector<Value>& kept)
    : fed_(feeds.begin(), feeds.end()), kept_(kept.begin(), kept.end()) {
  for (const Node* node : order) Fold(*node);
}

void GraphReader::Fold(const Node& node) {
  if (node.num_inputs() == 0 || !std::all_of(node.inputs().begin(), node.inputs().end(),
                                             [&](Value input) { return Constant(input) != nullptr; })) {
    return;
  }
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs()) inputs.push_back(*Constant(input));
  if (node.Is("Enter") && node.attr<bool>("is_constant")) {
    folded_[node.output()] = inputs[0];
    return;
  }
  const OpTraits traits = TraitsOf(node);
  if (!traits.evaluable || traits.stateful || traits.control_flow || !node.control_inputs().empty()) return;
  // A failure shows again, with its node, when the graph runs.
  const absl::StatusOr<std::vector<Tensor>> results = Evaluate(node, inputs);
  for (size_t port = 0; results.ok() && port < results->size(); ++port) {
    folded_[node.output(static_cast<int>(port))] = (*results)[port];
  }
}

const Node* GraphReader::Op(Value value, std::initializer_list<absl::string_view> ops) const {
  if (!value || value.port != 0 || !value.node->IsAnyOf(ops) || IsFed(value)) return nullptr;
  return value.node->control_inputs().empty() && value.node->control_outputs().empty() ? value.node : nullptr;
}

Value GraphReader::Converted(Value value, absl::string_view op, DType from, DType to) const {
  const Node* node = Op(value, {op});
  return node != nullptr && value.dtype() == to && node->input(0).dtype() == from ? node->input(0) : Value{};
}

const Tensor* GraphReader::Constant(Value value) const {
  if (!value || IsFed(value)) return nullptr;
  const auto found = folded_.find(value);
  return found != folded_.end() ? &found->second : value.constant();
}

const Tensor* GraphReader::Constant(Value value, DType dtype) const {
  const Tensor* constant = Constant(value);
  return constant != nullptr && constant->dtype() == dtype && constant->size() > 0 ? constant : nullptr;
}

std::optional<float> GraphReader::Scalar(Value value) const {
  const Tensor* constant = Constant(value, DType::kFloat);
  if (constant == nullptr || constant->rank() != 0) return std::nullopt;
  return constant->floats()[0];
}

std::optional<Ints> GraphReader::Indices(Value value) const {
  const Tensor* constant = Constant(value);
  if (constant == nullptr || !IsInteger(constant->dtype())) return std::nullopt;
  return constant->ToInts();
}

std::optional<WithConstant> GraphReader::SplitConstant(const Node* node) const {
  for (int side = 0; node != nullptr && side < 2; ++side) {
    if (const Tensor* constant = Constant(node->input(1 - side), DType::kFloat)) {
      return WithConstant{node->input(side), constant};
    }
  }
  return std::nullopt;
}

std::optional<kernels::CodeScale> GraphReader::ExactScale(const Node& node, int index) const {
  const std::optional<float> low = Scalar(node.input(index)), high = Scalar(node.input(index + 1));
  if (!low || !high) return std::nullopt;
  const double scale = (double{*high} - *low) / 255;
  if (!(scale > 1e-30 && scale < 1e30)) return std::nullopt;
  const double digits = std::ldexp(scale, kScaleBits - 1 - std::ilogb(scale));
  const double zero_point = std::round(-*low / scale);
  if (digits != std::floor(digits) || zero_point < 0 || zero_point > 255 || zero_point * scale != -*low) {
    return std::nullopt;
  }
  return kernels::CodeScale{static_cast<int>(zero_point), static_cast<float>(scale)};
}

std::optional<int> GraphReader::ZeroPoint(const Node& node, int index) const {
  const std::optional<kernels::CodeScale> scale = ExactScale(node, index);
  if (!scale || scale->scale != 1) return std::nullopt;
  return scale->zero_point;
}

std::optional<ScaledCodes> GraphReader::Dequantized(Value value) const {
  const Node* node = Op(value, {"Dequantize"});
  if (node == nullptr || !HasDefaultMode(*node)) return std::nullopt;
  const std::optional<kernels::CodeScale> scale = ExactScale(*node, 1);
  if (!scale || value.dtype() != DType::kFloat || node->input(0).dtype() != DType::kQuint8) return std::nullopt;
  return ScaledCodes{node->input(0), *scale};
}

std::optional<ScaledCodes> GraphReader::Centered(Value value) const {
  const std::optional<ScaledCodes> codes = Dequantized(value);
  return codes && codes->scale.scale == 1 ? codes : std::nullopt;
}

std::optional<int> GraphReader::PackingZeroPoint(Value value) const {
  const Node* node = Op(value, {"QuantizeV2"});
  const bool fits = node != nullptr && value.dtype() == DType::kQuint8 && HasDefaultMode(*node) &&
                    node->attr<float>("ensure_minimum_range", 0.01f) <= 1;
  return fits ? ZeroPoint(*node, 1) : std::nullopt;
}

std::optional<Rounding> GraphReader::Rounded(Value value) const {
  const std::optional<int> zero_point = PackingZeroPoint(value);
  if (!zero_point) return std::nullopt;
  kernels::CodeRange range = {*zero_point};
  Value whole = value.node->input(0);
  if (const Node* clip = Op(whole, {"ClipByValue"})) {
    const std::optional<float> low = Scalar(clip->input(1)), high = Scalar(clip->input(2));
    if (!low || !high || *low != std::floor(*low) || *high != std::floor(*high) || *low > *high) return std::nullopt;
    const auto code = [&](double steps) { return static_cast<int>(std::clamp(steps + *zero_point, 0.0, 255.0)); };
    range = {*zero_point, code(*low), code(*high)};
    whole = clip->input(0);
  }
  const Node* rint = Op(whole, {"Rint"});
  if (rint == nullptr || rint->input(0).dtype() != DType::kFloat) return std::nullopt;
  return Rounding{rint->input(0), range};
}

}  // namespace quantize::fused
