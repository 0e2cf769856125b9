// QuantizeAndDequantize(x, min, max)  =>  FakeQuantWithMinMaxVars(x, min', max')
//
// with the same grid, for all versions of the op. A grid per element of an axis gives the per-channel op, between
// transposes if that axis is not the last. The range must be constant, or be taken from a constant x. The two ops break
// ties differently, so a constant x is stored rounded.

#include <algorithm>
#include <limits>
#include <numeric>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

struct Range {
  float min = std::numeric_limits<float>::max();
  float max = std::numeric_limits<float>::lowest();
};

std::vector<Range> ObservedRanges(const Tensor& x, int64_t axis) {
  std::vector<Range> ranges(axis < 0 ? 1 : x.dim(static_cast<int>(axis)));
  const int64_t run = NumElements(Dims(x.dims().begin() + axis + 1, x.dims().end()));
  for (int64_t i = 0; i < x.size(); ++i) {
    Range& range = ranges[i / run % std::ssize(ranges)];
    range = {std::min(range.min, x.floats()[i]), std::max(range.max, x.floats()[i])};
  }
  return ranges;
}

// Empty if they are not known before the graph runs.
std::vector<Range> RangesOf(const Node& node, int64_t axis) {
  if (!node.attr<bool>("range_given", node.Is("QuantizeAndDequantizeV3"))) {
    const Tensor* x = node.input(0).constant();
    return x != nullptr ? ObservedRanges(*x, axis) : std::vector<Range>();
  }
  if (node.Is("QuantizeAndDequantize")) return {{node.attr<float>("input_min"), node.attr<float>("input_max")}};
  const Tensor* mins = node.input(1).constant();
  const Tensor* maxs = node.input(2).constant();
  std::vector<Range> ranges;
  if (mins == nullptr || maxs == nullptr || mins->size() != maxs->size()) return ranges;
  for (int64_t i = 0; i < mins->size(); ++i) ranges.push_back({mins->floats()[i], maxs->floats()[i]});
  return ranges;
}

// Zero is the middle code of a signed grid and the first of an unsigned one; the step is the least that covers the
// range.
Grid GridFor(const Node& node, int bits, Range range) {
  const bool is_signed = node.attr<bool>("signed_input", true);
  Grid grid{.scale = 0,
            .zero_point = is_signed ? 1 << (bits - 1) : 0,
            .min_code = is_signed && node.attr<bool>("narrow_range") ? 1 : 0,
            .max_code = (1 << bits) - 1};
  if (range.max > 0) grid.scale = range.max / static_cast<float>(grid.max_code - grid.zero_point);
  if (is_signed && range.min < 0) {
    grid.scale = std::max(grid.scale, range.min / static_cast<float>(grid.min_code - grid.zero_point));
  }
  return grid;
}

Value RoundedIfConstant(const Node& node, Patch& patch) {
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs()) {
    if (input.constant() == nullptr) return node.input(0);
    inputs.push_back(*input.constant());
  }
  const absl::StatusOr<std::vector<Tensor>> rounded = Evaluate(node, inputs);
  return rounded.ok() ? patch.Const("rounded", rounded->front()) : node.input(0);
}

Outcome RespellQuantizer(const Node& node, Patch& patch) {
  if (!IsQuantizeAndDequantize(node) || node.output().dtype() != DType::kFloat) return Outcome::NoMatch();
  const Ints bits = node.Is("QuantizeAndDequantizeV3") ? ConstantInts(node.input(3)).value_or(Ints())
                                                       : Ints{node.attr<int64_t>("num_bits", 8)};
  if (bits.size() != 1 || bits[0] < 2 || bits[0] > 16) return Outcome::Decline("FakeQuant takes 2 to 16 constant bits");
  const int64_t axis = node.attr<int64_t>("axis", -1);
  const int rank = node.input(0).shape().rank();
  if (axis < -1 || (axis >= 0 && axis >= rank)) return Outcome::Decline("its axis is not known to exist");
  std::vector<Grid> grids;
  for (const Range range : RangesOf(node, axis)) grids.push_back(GridFor(node, static_cast<int>(bits[0]), range));
  if (grids.empty()) return Outcome::Decline("its range is computed at run time");

  Ints axis_last(grids.size() > 1 ? std::max(rank, 0) : 0);
  std::iota(axis_last.begin(), axis_last.end(), 0);
  if (axis >= 0 && !axis_last.empty()) std::swap(axis_last[axis], axis_last.back());
  const Value x = AddTranspose(patch, DType::kFloat, RoundedIfConstant(node, patch), axis_last);
  return ReplaceWith(patch, node, AddTranspose(patch, DType::kFloat, AddFakeQuant(patch, x, grids), axis_last));
}

}  // namespace

absl::StatusOr<bool> CanonicalFakeQuant(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellQuantizer);
}

}  // namespace quantize::simplify
