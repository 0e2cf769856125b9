#pragma once

#include <optional>
#include <vector>

#include "passes/quantize/layer.h"
#include "passes/samples/range.h"

namespace quantize {

// How a value can be computed from eight-bit operands with at most one rounding. Placement asks this to learn which
// values need a quantizer, and lowering to choose the recipe, so the two cannot disagree.
struct Computation {
  enum class Kind {
    // There is no integer form.
    kFloat,
    kLayer,
    // A scale and an offset for each channel.
    kAffine,
    kAdd,
    kMul,
    kAveragePool,
    kMean,
    kConcat,
    // Any function of each element of one operand.
    kTable,
    // Picks or moves elements, so the result lies on the operand's grid.
    kSelection,
  };

  Kind kind = Kind::kFloat;
  // The value is clamp(core * gain).
  Value core;
  double gain = 1;
  Range clamp = Range::Unbounded();
  std::vector<Value> operands;
  // All nodes between the operands and the value, producers first.
  std::vector<const Node*> nodes;

  bool is_bare() const { return gain == 1 && clamp == Range::Unbounded(); }
};

Computation Describe(Value value);

// The input whose elements a selection picks, or a null Value if the node has no form on codes.
Value SelectedFrom(const Node& node);

// x * scale + offset with constant vectors along the last axis of a rank-4 tensor.
struct ChannelAffine {
  Value input;
  std::vector<float> scale;
  std::vector<float> offset;
};
std::optional<ChannelAffine> MatchChannelAffine(Value value);

// Whether a window may reach beyond the input.
bool IsPaddedPool(const Node& pool);

// The number of elements that a Mean reduces, if it is known.
std::optional<int64_t> ReducedCount(const Node& mean);

// The operand of an addition that can stay in its layer's accumulator, or -1.
int AccumulatedOperand(const Computation& add);

// Evaluates a table's function.
absl::StatusOr<std::vector<float>> EvaluateTable(const Computation& table, const std::vector<float>& arguments);

}  // namespace quantize
