// Ops that pick elements by their indices, or put them there.

#include <algorithm>
#include <bit>
#include <ranges>

#include "passes/targets/onnx/layers.h"

namespace quantize::onnx {
namespace {

absl::Status TranslateSlice(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  if (x.rank() == 0) return out.Set(node.output(), x);
  const Name begin = out.Int64(node.input(1)), size = out.Int64(node.input(2));
  Name end;
  if (out.FindConstant(begin) != nullptr && out.FindConstant(size) != nullptr) {
    const Ints begins = out.FindConstant(begin)->ToInts();
    Ints ends = out.FindConstant(size)->ToInts();
    for (size_t i = 0; i < ends.size(); ++i) ends[i] = ends[i] < 0 ? kLastIndex : begins[i] + ends[i];
    end = out.Indices(ends);
  } else {
    const Name takes_rest = out.Add("Less", {size, out.Scalar(0, DType::kInt64)});
    end = out.Add("Where", {takes_rest, out.ShapeOf(node.input(0)), out.Add("Add", {begin, size})});
  }
  const Name axes = out.Indices(x.Positions(PlainOrder(x.rank())));
  return out.Set(node.output(), {out.Add("Slice", {x.name, begin, end, axes}), x.order});
}

// What the entries of a strided slice do.
struct SliceEntries {
  // Those of the form begin:end:step: their numbers and the input's axes.
  Ints intervals;
  Ints interval_axes;
  // Those that take one index, as pairs of the same.
  std::vector<std::pair<int64_t, int64_t>> indices;
  // Of the result.
  Ints new_axes;
};

bool HasBit(const Node& node, const char* mask, int64_t entry) { return (node.attr<int64_t>(mask) >> entry & 1) != 0; }

SliceEntries ReadEntries(const Node& node, const Ints& steps) {
  const auto entries = std::ssize(steps);
  const auto nameless =
      static_cast<uint64_t>(node.attr<int64_t>("ellipsis_mask") | node.attr<int64_t>("new_axis_mask"));
  const int64_t skipped = node.input(0).shape().rank() - entries + std::popcount(nameless & ((1ULL << entries) - 1));
  SliceEntries result;
  for (int64_t entry = 0, axis = 0, result_axis = 0; entry < entries; ++entry) {
    if (HasBit(node, "ellipsis_mask", entry)) {
      axis += skipped;
      result_axis += skipped;
    } else if (HasBit(node, "new_axis_mask", entry)) {
      result.new_axes.push_back(result_axis++);
    } else if (HasBit(node, "shrink_axis_mask", entry)) {
      result.indices.emplace_back(entry, axis++);
    } else {
      if (steps[entry] != 1 || !HasBit(node, "begin_mask", entry) || !HasBit(node, "end_mask", entry)) {
        result.intervals.push_back(entry);
        result.interval_axes.push_back(axis);
      }
      ++axis;
      ++result_axis;
    }
  }
  return result;
}

// The begins (input 1) or ends (input 2) of the intervals. Open ones are picked from beyond the node's own.
Name IntervalBounds(Translation& out, const Node& node, int input, const Ints& intervals, const Ints& steps) {
  const Ints open = input == 1 ? Ints{0, -1} : Ints{kLastIndex, kBeforeFirstIndex};
  Ints picks;
  for (const int64_t entry : intervals) {
    const bool is_open = HasBit(node, input == 1 ? "begin_mask" : "end_mask", entry);
    picks.push_back(is_open ? std::ssize(steps) + (steps[entry] < 0 ? 1 : 0) : entry);
  }
  if (const Tensor* constant = node.input(input).constant()) {
    Ints bounds = constant->ToInts();
    bounds.append_range(open);
    return out.Pick(out.Indices(bounds), picks);
  }
  return out.Pick(out.Concat({out.Int64(node.input(input)), out.Indices(open)}, 0), picks);
}

absl::Status TranslateStridedSlice(Translation& out, const Node& node) {
  ASSIGN_OR_RETURN(const Ints steps, ConstantInput(node, 3));
  const SliceEntries entries = ReadEntries(node, steps);
  Held x = out.Get(node.input(0));
  if (!entries.intervals.empty()) {
    x = {out.Add("Slice",
                 {x.name, IntervalBounds(out, node, 1, entries.intervals, steps),
                  IntervalBounds(out, node, 2, entries.intervals, steps),
                  out.Indices(x.Positions(entries.interval_axes)), out.Pick(out.Indices(steps), entries.intervals)}),
         x.order};
  }
  for (const auto& [entry, axis] : std::views::reverse(entries.indices)) {
    const Name begin = out.Reshape(out.Pick(out.Int64(node.input(1)), {entry}), {});
    x = {out.At(x.name, x.Position(axis), begin), x.OrderWithout({axis})};
  }
  return out.Set(node.output(), out.Expanded(x, entries.new_axes));
}

absl::Status TranslateReverse(Translation& out, const Node& node) {
  Held x = out.Get(node.input(0));
  ASSIGN_OR_RETURN(const Ints axes, ConstantAxes(node, 1, x.rank()));
  for (const int64_t axis : axes) x = {out.Slice(x.name, x.Position(axis), -1, kBeforeFirstIndex, -1), x.order};
  return out.Set(node.output(), x);
}

// ONNX wants the batch and time axes in front.
absl::Status TranslateReverseSequence(Translation& out, const Node& node) {
  const int rank = node.input(0).shape().rank();
  const Ints front = {(node.attr<int64_t>("batch_dim") + rank) % rank, (node.attr<int64_t>("seq_dim") + rank) % rank};
  Ints order = PlainOrder(rank);
  std::erase_if(order, [&](int64_t axis) { return axis == front[0] || axis == front[1]; });
  order.insert(order.begin(), front.begin(), front.end());
  const Names inputs = {out.Get(node.input(0), order).name, out.Int64(node.input(1))};
  const Attrs attrs = {{"batch_axis", int64_t{0}}, {"time_axis", int64_t{1}}};
  return out.Set(node.output(), {out.Add("ReverseSequence", inputs, attrs), order});
}

absl::Status TranslateRoll(Translation& out, const Node& node) {
  ASSIGN_OR_RETURN(const Ints shifts, ConstantInput(node, 1));
  ASSIGN_OR_RETURN(const Ints axes, ConstantInput(node, 2));
  if (shifts.size() != axes.size()) return InvalidArgument("it needs one shift for each axis");
  Held x = out.Get(node.input(0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = node.input(0).shape().dim(static_cast<int>(axes[i])), position = x.Position(axes[i]);
    if (size <= 0) return Unsupported("the size of its axis %d is not known; give --input-shape", axes[i]);
    const int64_t cut = -shifts[i] % size;
    if (cut == 0) continue;
    x = {out.Concat({out.Slice(x.name, position, cut, kLastIndex), out.Slice(x.name, position, 0, cut)}, position),
         x.order};
  }
  return out.Set(node.output(), x);
}

// 0, 1, 2... up to an int64 scalar.
Name CountTo(Translation& out, const Name& limit) {
  return out.Add("Range", {out.Scalar(0, DType::kInt64), limit, out.Scalar(1, DType::kInt64)});
}

absl::Status TranslateBandPart(Translation& out, const Node& node) {
  const Value x = node.input(0);
  const Name rows = out.Unsqueeze(CountTo(out, out.SizeOf(x, -2)), {1}), columns = CountTo(out, out.SizeOf(x, -1));
  // A negative width keeps the whole side.
  const auto is_within = [&](const Name& distance, Value width) {
    return out.Add("Or", {out.Add("Less", {out.Int64(width), out.Scalar(0, DType::kInt64)}),
                          out.Add("LessOrEqual", {distance, out.Int64(width)})});
  };
  const Name in_band = out.Add("And", {is_within(out.Add("Sub", {rows, columns}), node.input(1)),
                                       is_within(out.Add("Sub", {columns, rows}), node.input(2))});
  if (x.dtype() == DType::kBool) return out.Set(node.output(), out.Add("And", {in_band, out.Plain(x)}));
  return out.Set(node.output(), out.Add("Where", {in_band, out.Plain(x), out.Scalar(0, x.dtype())}));
}

absl::Status TranslateGather(Translation& out, const Node& node) {
  if (const std::optional<Weights> table = MatchEmbedding(node); table && table->quantizer != nullptr) {
    return TranslateEmbedding(out, node, *table);
  }
  const int index_rank = node.input(1).shape().rank();
  int64_t axis = 0, batch = node.attr<int64_t>("batch_dims");
  if (node.Is("GatherV2")) {
    ASSIGN_OR_RETURN(axis, ConstantAxis(node, 2, node.input(0).shape().rank()));
  }
  if (batch < 0) batch += index_rank;
  const Name indices = out.Int64(node.input(1));
  if (batch == 0 && index_rank == 1) {
    const Held x = out.Get(node.input(0));
    return out.Set(node.output(), {out.At(x.name, x.Position(axis), indices), x.order});
  }
  if (batch == 0) return out.Set(node.output(), out.At(out.Plain(node.input(0)), axis, indices));
  // GatherND indexes the axis that follows the batch axes.
  Ints order = PlainOrder(node.input(0).shape().rank()), result_order = PlainOrder(node.output().shape().rank());
  std::rotate(order.begin() + batch, order.begin() + axis, order.begin() + axis + 1);
  std::rotate(result_order.begin() + batch, result_order.begin() + axis,
              result_order.begin() + axis + index_rank - batch);
  const Names inputs = {out.Get(node.input(0), order).name, out.Unsqueeze(indices, {index_rank})};
  return out.Set(node.output(), {out.Add("GatherND", inputs, {{"batch_dims", batch}}), result_order});
}

absl::Status TranslateGatherNd(Translation& out, const Node& node) {
  return out.Set(node.output(), out.Add("GatherND", {out.Plain(node.input(0)), out.Int64(node.input(1))}));
}

absl::Status TranslateScatter(Translation& out, const Node& node) {
  const int indices = node.Is("ScatterNd") ? 0 : 1;
  const Name base = node.Is("ScatterNd")
                        ? out.Add("Expand", {out.Scalar(0, node.output().dtype()), out.Int64(node.input(2))})
                        : out.Plain(node.input(0));
  const std::string reduction = node.Is("TensorScatterUpdate") ? "none" : "add";
  return out.Set(node.output(),
                 out.Add("ScatterND", {base, out.Int64(node.input(indices)), out.Plain(node.input(indices + 1))},
                         {{"reduction", reduction}}));
}

// ONNX's own OneHot counts a negative index from the end, where TensorFlow leaves the row off.
absl::Status TranslateOneHot(Translation& out, const Node& node) {
  const int last = node.input(0).shape().rank();
  const auto axis = node.attr<int64_t>("axis", -1);
  const Name is_hot =
      out.Add("Equal", {out.Unsqueeze(out.Int64(node.input(0)), {last}), CountTo(out, out.Int64(node.input(1)))});
  Ints order = PlainOrder(last + 1);
  if (axis >= 0) std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const DType dtype = node.output().dtype();
  const bool widens = !IsFloating(dtype) && SizeOf(dtype) < 4;
  const auto level = [&](int index) {
    return widens ? out.Cast(out.Plain(node.input(index)), DType::kInt32) : out.Plain(node.input(index));
  };
  const Name rows = out.Add("Where", {is_hot, level(2), level(3)});
  return out.Set(node.output(), {widens ? out.Cast(rows, dtype) : rows, order});
}

}  // namespace

std::vector<OpRule> SlicingRules() {
  using enum Takes;
  return {
      {"Slice", kAny, TranslateSlice},
      {"StridedSlice", kAny, TranslateStridedSlice},
      {"ReverseV2", kAny, TranslateReverse},
      {"ReverseSequence", kAny, TranslateReverseSequence},
      {"Roll", kAny, TranslateRoll},
      {"MatrixBandPart", kAny, TranslateBandPart},
      {"Gather GatherV2", kAny, TranslateGather},
      {"GatherNd", kAny, TranslateGatherNd},
      {"ScatterNd TensorScatterUpdate TensorScatterAdd", kAny, TranslateScatter},
      {"OneHot", kAny, TranslateOneHot},
  };
}

}  // namespace quantize::onnx
