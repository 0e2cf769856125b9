// FakeQuant  =>  QuantizeLinear, DequantizeLinear
//
// A runtime fuses an op only if QuantizeLinear follows it directly, so a factor after it goes into the scale, and a
// clamp is left to saturation or else applied afterwards.

#include <algorithm>

#include "passes/quantize/placement.h"
#include "passes/quantize/table_function.h"
#include "passes/targets/onnx/layers.h"

namespace quantize::onnx {
namespace {

// Rounds x * gain, and clamps it.
Held RoundTo(Translation& out, Held x, const Grid& learned, double gain, Range clamp) {
  const Grid grid{learned.scale, learned.zero_point};
  if (x.grid != grid || gain != 1) {
    // ONNX Runtime would merge two roundings in a row into one on a third grid.
    const Name codes = out.Quantize(out.Shielded(x).name, {static_cast<float>(grid.scale / gain), grid.zero_point});
    x = out.Dequantize(codes, x.order, grid);
  }
  const Range kept = Range{learned.low(), learned.high()}.ClampedTo(clamp);
  if (kept.min < grid.low() + grid.scale / 2 && kept.max > grid.high() - grid.scale / 2) return x;
  return out.OnGrid({out.Add("Clip", {x.name, out.Scalar(kept.min), out.Scalar(kept.max)}), x.order}, grid);
}

// The function without its factor, which becomes the gain of `table`.
std::optional<Held> FusibleTable(Translation& out, const Held& x, Computation& table) {
  constexpr Grid kGateGrid{.scale = 1.0f / 255};
  using enum TableFunction::Kind;
  const std::optional<TableFunction> function = RecognizeTable(table);
  if (!function || (function->kind != kHardSwish && function->kind != kSwish)) return std::nullopt;
  table.gain = function->gain;
  if (function->kind == kHardSwish) return Held{out.Add("HardSwish", {x.name}), x.order};
  const Held gate = out.OnGrid({out.Add("Sigmoid", {x.name}), x.order}, kGateGrid);
  return Held{out.Add("Mul", {x.name, gate.name}), x.order};
}

// A spelling of the computation's core that runtimes have kernels for, if the plain translation is none.
std::optional<Held> FusibleCore(Translation& out, Computation& computation) {
  if (computation.operands.size() != 1) return std::nullopt;
  const Held x = out.Get(computation.operands[0]);
  if (!x.grid) return std::nullopt;
  if (computation.kind == Computation::Kind::kAffine) return AffineAsLayer(out, *MatchChannelAffine(computation.core));
  return computation.kind == Computation::Kind::kTable ? FusibleTable(out, x, computation) : std::nullopt;
}

bool FeedsOnlyConvolutions(Value value) {
  if (const Node* reader = value.sole_reader(); reader != nullptr && reader->Is("Pad")) value = reader->output();
  const std::vector<const Node*> readers = value.readers();
  return !readers.empty() && std::ranges::all_of(readers, [&](const Node* reader) {
    return reader->IsAnyOf({"Conv2D", "DepthwiseConv2dNative"}) && reader->input(0) == value;
  });
}

absl::Status TranslateActivationQuantizer(Translation& out, const Node& node) {
  Computation computation = Describe(node.input(0));
  if (computation.kind == Computation::Kind::kFloat) computation = {.core = node.input(0)};
  Held core = FusibleCore(out, computation).value_or(out.Get(computation.core));
  // OpenVINO transposes and rounds floats in one pass, but takes four if the rounding comes first.
  if (computation.kind == Computation::Kind::kFloat && !core.grid && core.rank() == 4 &&
      FeedsOnlyConvolutions(node.output())) {
    core = out.Get(computation.core, ChannelsFirst(4));
  }
  return out.Set(node.output(), RoundTo(out, core, GridsOf(node)->front(), computation.gain, computation.clamp));
}

// Grids of more than eight bits, or one for each channel, are float arithmetic.
absl::Status TranslateFakeQuant(Translation& out, const Node& node) {
  if (IsActivationQuantizer(node)) return TranslateActivationQuantizer(out, node);
  const absl::StatusOr<std::vector<Grid>> grids = GridsOf(node);
  if (!grids.ok()) return Unsupported("its range is not constant");
  const auto of_each = [&](float (*property)(const Grid&)) {
    std::vector<float> values;
    std::transform(grids->begin(), grids->end(), std::back_inserter(values), property);
    return out.Const(values.size() == 1 ? Tensor::Scalar(values[0]) : Tensor::Vector(values));
  };
  const Name scales = of_each([](const Grid& grid) { return grid.scale > 0 ? grid.scale : 1; });
  const Name raised = out.Add("Max", {out.Plain(node.input(0)), of_each([](const Grid& grid) { return grid.low(); })});
  const Name clamped = out.Add("Min", {raised, of_each([](const Grid& grid) { return grid.high(); })});
  const Name steps = out.Add("Floor", {out.Add("Add", {out.Add("Div", {clamped, scales}), out.Scalar(0.5)})});
  return out.Set(node.output(), out.Add("Mul", {steps, scales}));
}

}  // namespace

std::vector<OpRule> QuantizerRules() {
  return {{"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", Takes::kFloat,
           TranslateFakeQuant}};
}

}  // namespace quantize::onnx
