#include "passes/quantize/table_function.h"

#include <cmath>
#include <numbers>

namespace quantize {
namespace {

using FunctionKind = TableFunction::Kind;

// Follows `function` by one node with scalar constants. Returns false if the result is not of that form.
bool Compose(TableFunction& function, const Node& node, Value before) {
  std::vector<float> constants;
  for (const Value input : node.inputs()) {
    if (input.constant() != nullptr) constants.push_back(input.constant()->ToFloats()[0]);
  }
  const bool is_first = node.input(0) == before;
  if (std::ssize(constants) != node.num_inputs() - 1 || !(is_first || node.input(1) == before)) return false;
  const auto transform = [&](double gain, double offset) {
    const auto low = static_cast<float>(function.clamp.min * gain + offset);
    const auto high = static_cast<float>(function.clamp.max * gain + offset);
    function = {.gain = function.gain * gain,
                .offset = function.offset * gain + offset,
                .clamp = {std::min(low, high), std::max(low, high)}};
    return std::isnormal(function.gain) && std::isfinite(function.offset);
  };
  const auto clamp = [&](float low, float high) {
    if (low <= high) function.clamp = function.clamp.ClampedTo({low, high});
    return low <= high;
  };
  const float infinity = Range::Unbounded().max;
  if (node.IsAnyOf({"Add", "AddV2", "BiasAdd"})) return transform(1, constants[0]);
  if (node.Is("Sub")) return is_first ? transform(1, -constants[0]) : transform(-1, constants[0]);
  if (node.Is("Mul")) return transform(constants[0], 0);
  if (node.Is("RealDiv")) return is_first && transform(1.0 / constants[0], 0);
  if (node.Is("Neg")) return transform(-1, 0);
  if (node.Is("Relu")) return clamp(0, infinity);
  if (node.Is("Relu6")) return clamp(0, 6);
  if (node.Is("Maximum")) return clamp(constants[0], infinity);
  if (node.Is("Minimum")) return clamp(-infinity, constants[0]);
  return node.Is("ClipByValue") && is_first && clamp(constants[0], constants[1]);
}

std::optional<TableFunction> RecognizeLinear(const Computation& table) {
  TableFunction function;
  Value before = table.operands[0];
  for (const Node* node : table.nodes) {
    if (!Compose(function, *node, before)) return std::nullopt;
    before = node->output();
  }
  return function;
}

double CurveAt(const TableFunction& function, double x) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  switch (function.kind) {
    case FunctionKind::kLinear:
      return x;
    case FunctionKind::kHardSwish:
      return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case FunctionKind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case FunctionKind::kTanh:
      return std::tanh(x);
    case FunctionKind::kSwish:
      return x / (1 + std::exp(-x));
    case FunctionKind::kLeakyRelu:
      return x < 0 ? function.slope * x : x;
    case FunctionKind::kElu:
      return x < 0 ? std::expm1(x) : x;
    case FunctionKind::kGelu:
      return x * (1 + std::erf(x / sqrt2)) / 2;
    case FunctionKind::kTanhGelu:
      return x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))) / 2;
  }
  return x;
}

// The first two give the gain and the slope; the far ones show a clamp.
std::vector<float> TrialArguments() {
  std::vector<float> arguments = {2, -2, 30, -30, 1e3f, -1e3f, 1e6f, -1e6f};
  for (int i = -32; i <= 32; ++i) arguments.push_back(0.26f * static_cast<float>(i));
  return arguments;
}

}  // namespace

std::optional<TableFunction> RecognizeTable(const Computation& table) {
  // Models write a sixth as 0.16667. The two forms of GELU are five times further apart.
  constexpr double kTolerance = 3e-5;
  if (const std::optional<TableFunction> linear = RecognizeLinear(table)) return linear;
  const std::vector<float> arguments = TrialArguments();
  const absl::StatusOr<std::vector<float>> results = EvaluateTable(table, arguments);
  if (!results.ok() || !((*results)[0] > 0)) return std::nullopt;
  using enum TableFunction::Kind;
  for (const FunctionKind kind : {kHardSwish, kSigmoid, kTanh, kSwish, kLeakyRelu, kElu, kGelu, kTanhGelu}) {
    TableFunction function{.kind = kind, .slope = -(*results)[1] / (*results)[0]};
    function.gain = (*results)[0] / CurveAt(function, arguments[0]);
    if (std::abs(function.gain - 1) < kTolerance) function.gain = 1;
    const auto agrees = [&](float x, float result) {
      const double expected = CurveAt(function, x);
      return std::abs(result / function.gain - expected) <= kTolerance * (1 + std::abs(expected));
    };
    if (std::equal(arguments.begin(), arguments.end(), results->begin(), agrees)) return function;
  }
  return std::nullopt;
}

}  // namespace quantize
