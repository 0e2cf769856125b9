#include <map>
#include <set>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

absl::Status CheckIndices(const Ints& indices, int64_t size) {
  for (const int64_t index : indices) REQUIRE(index >= 0 && index < size, "index %d is not in [0, %d)", index, size);
  return absl::OkStatus();
}

absl::Status Gather(Call& call) {
  const Shape& x = call.shape(0);
  const Shape& indices = call.shape(1);
  const std::optional<int64_t> listed = call.num_inputs() > 2 ? call.integer(2) : 0;
  if (!x.has_rank() || !indices.has_rank() || !listed) return call.Declare({call.dtype(0)});
  int64_t batch_axes = call.attr<int64_t>("batch_dims");
  if (batch_axes < 0) batch_axes += indices.rank();
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(*listed, x.rank()));
  REQUIRE(batch_axes >= 0 && batch_axes <= std::min(axis, indices.rank()), "batch_dims is out of range");
  const int shared = static_cast<int>(batch_axes);
  ASSIGN_OR_RETURN(const Shape batch, SameShape(AxesOf(x.dims(), 0, shared), AxesOf(indices.dims(), 0, shared)));
  const Shape shape = Concatenate(Concatenate(batch, AxesOf(x.dims(), shared, axis)),
                                  Concatenate(AxesOf(indices.dims(), shared), AxesOf(x.dims(), axis + 1)));
  return call.Yield(call.dtype(0), shape, [&]() -> Result {
    const Ints all = *call.ints(1);
    RETURN_IF_ERROR(CheckIndices(all, x.dim(axis)));
    if (shared == 0) return Take(call.input(0), axis, all);
    const int64_t count = batch.num_elements(), each = std::ssize(all) / count;
    const Tensor rows = call.input(0).Reshaped(Concatenate({count}, AxesOf(x.dims(), shared)).dims());
    std::vector<Tensor> parts;
    for (int64_t i = 0; i < count; ++i) {
      parts.push_back(Take(rows.Rows(i, 1), axis - shared + 1, {all.begin() + i * each, all.begin() + (i + 1) * each}));
    }
    return JoinRows(parts);
  });
}

// The shape of the slices of `x` that index tuples, along the last axis of `indices`, pick.
absl::StatusOr<Shape> PickedShape(const Shape& x, const Shape& indices) {
  const int64_t depth = indices.dim(-1);
  REQUIRE(indices.rank() != 0 && (!x.has_rank() || depth <= x.rank()), "the indices %s do not fit %s",
          ToString(indices), ToString(x));
  if (!x.has_rank() || depth == kUnknownDim) return Shape();
  return Concatenate(WithoutAxis(indices, -1), AxesOf(x.dims(), static_cast<int>(depth)));
}

// The offset of each of those slices.
absl::StatusOr<Ints> PickedOffsets(const Dims& dims, const Tensor& indices) {
  const Ints tuples = indices.ToInts();
  const Ints strides = View::Of(dims).strides;
  const int64_t depth = indices.dim(-1);
  Ints offsets(WithoutAxis(indices.dims(), -1).num_elements());
  for (int64_t i = 0; i < std::ssize(tuples); ++i) {
    const int64_t size = dims[i % depth];
    REQUIRE(tuples[i] >= 0 && tuples[i] < size, "index %d is not in [0, %d)", tuples[i], size);
    offsets[i / depth] += tuples[i] * strides[i % depth];
  }
  return offsets;
}

absl::Status GatherNd(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, PickedShape(call.shape(0), call.shape(1)));
  return call.Yield(call.dtype(0), shape, [&]() -> Result {
    ASSIGN_OR_RETURN(const Ints offsets, PickedOffsets(call.input(0).dims(), call.input(1)));
    Tensor out = Tensor::Uninitialized(call.dtype(0), shape.dims());
    const int64_t size = out.size() / std::ssize(offsets);
    for (int64_t i = 0; i < std::ssize(offsets); ++i) CopyElements(call.input(0), offsets[i], out, i * size, size);
    return out;
  });
}

Result Scatter(const Tensor& base, const Tensor& indices, const Tensor& updates, bool adds) {
  ASSIGN_OR_RETURN(const Shape shape, PickedShape(base.dims(), indices.dims()));
  RETURN_IF_ERROR(SameShape(shape, updates.dims()).status());
  if (updates.size() == 0) return base;
  ASSIGN_OR_RETURN(const Ints offsets, PickedOffsets(base.dims(), indices));
  const int64_t size = updates.size() / std::ssize(offsets);
  Tensor out = base.Clone().Reshaped({base.size()});
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    Tensor slice = updates.Reshaped({updates.size()}).Rows(i * size, size);
    if (adds) slice = Add(out.Rows(offsets[i], size), slice).CastTo(out.dtype());
    CopyElements(slice, 0, out, offsets[i], size);
  }
  return out.Reshaped(base.dims());
}

absl::Status ScatterNd(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(2));
  return call.Yield(call.dtype(1), shape,
                    [&] { return Scatter(Tensor(call.dtype(1), shape.dims()), call.input(0), call.input(1), true); });
}

template <bool kAdds>
absl::Status TensorScatter(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0),
                    [&] { return Scatter(call.input(0), call.input(1), call.input(2), kAdds); });
}

absl::Status SparseToDense(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(1));
  return call.Yield(call.dtype(2), shape, [&] {
    const Tensor& listed = call.input(0);
    const Tensor indices = listed.rank() < 2 ? listed.Reshaped({listed.size(), 1}) : listed;
    const Tensor values = call.input(2).rank() == 0 ? BroadcastTo(call.input(2), {indices.dim(0)}) : call.input(2);
    return Scatter(BroadcastTo(call.input(3).Reshaped({}), shape.dims()), indices, values, false);
  });
}

absl::Status UnsortedSegmentSum(Call& call) {
  const Shape& x = call.shape(0);
  const Shape& ids = call.shape(1);
  if (!x.has_rank() || !ids.has_rank()) return call.Declare({call.dtype(0)});
  REQUIRE(ids.rank() <= x.rank() && Unify(ids, AxesOf(x.dims(), 0, ids.rank())), "the segments %s do not fit %s",
          ToString(ids), ToString(x));
  ASSIGN_OR_RETURN(const Shape count, call.AsShape(2));
  const Shape row = AxesOf(x.dims(), ids.rank());
  const Shape shape = Concatenate({count.dim(0)}, row);
  return call.Yield(call.dtype(0), shape, [&] {
    // Rows of a negative segment are dropped.
    const Ints segments = *call.ints(1);
    Ints rows;
    for (int64_t i = 0; i < std::ssize(segments); ++i) {
      if (segments[i] >= 0) rows.push_back(i);
    }
    const Tensor data = call.input(0).Reshaped(Concatenate({std::ssize(segments)}, row).dims());
    return Scatter(Tensor(call.dtype(0), shape.dims()), Take(Tensor::Of({std::ssize(segments), 1}, segments), 0, rows),
                   Take(data, 0, rows), true);
  });
}

absl::Status OneHot(Call& call) {
  const Shape& indices = call.shape(0);
  if (!indices.has_rank()) return call.Declare({call.dtype(2)});
  ASSIGN_OR_RETURN(const Shape depth, call.AsShape(1));
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(call.attr<int64_t>("axis", -1), indices.rank() + 1));
  Dims dims = indices.dims();
  dims.insert(dims.begin() + axis, depth.dim(0));
  return call.Yield(call.dtype(2), dims, [&] {
    Tensor out = ReadBlock(call.input(3), dims, {0, Ints(dims.size())});
    const AxisSplit split(dims, axis);
    const Ints hot = *call.ints(0);
    for (int64_t i = 0; i < std::ssize(hot); ++i) {
      if (hot[i] < 0 || hot[i] >= split.size) continue;
      CopyElements(call.input(2), 0, out, (i / split.inner * split.size + hot[i]) * split.inner + i % split.inner, 1);
    }
    return out;
  });
}

absl::Status Where(Call& call) {
  const Shape& x = call.shape(0);
  return call.Yield(DType::kInt64, {kUnknownDim, x.rank()}, [&] {
    const Tensor mask = call.input(0).CastTo(DType::kBool);
    const Ints strides = View::Of(x.dims()).strides;
    Ints found;
    int64_t count = 0;
    for (int64_t i = 0; i < mask.size(); ++i) {
      if (!mask.data<bool>()[i]) continue;
      ++count;
      for (int axis = 0; axis < x.rank(); ++axis) found.push_back(i / strides[axis] % x.dim(axis));
    }
    return Tensor::Of({count, x.rank()}, found);
  });
}

// The inputs are lists of row numbers, then the rows for each list. A later row replaces an earlier one.
absl::Status DynamicStitch(Call& call) {
  const int count = call.num_inputs() / 2;
  REQUIRE(call.num_inputs() == 2 * count, "it needs data for each list of indices");
  const DType dtype = call.dtype(2 * count - 1);
  Shape row;
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    const Shape& indices = call.shape(i);
    const Shape& data = call.shape(count + i);
    if (indices.has_rank() && data.has_rank()) {
      REQUIRE(indices.rank() <= data.rank() && Unify(indices, AxesOf(data.dims(), 0, indices.rank())),
              "the indices %s do not fit %s", ToString(indices), ToString(data));
      ASSIGN_OR_RETURN(row, SameShape(row, AxesOf(data.dims(), indices.rank())));
    }
    if (!call.known(i)) rows = kUnknownDim;
    for (const int64_t index : call.ints(i).value_or(Ints())) rows = rows < 0 ? rows : std::max(rows, index + 1);
  }
  const Shape shape = Concatenate({rows}, row);
  return call.Yield(dtype, shape, [&]() -> Result {
    Tensor out(dtype, shape.dims());
    for (int i = 0; i < count; ++i) {
      REQUIRE(call.dtype(count + i) == dtype, "its data differ in type");
      const Tensor indices = call.input(i).Reshaped(Concatenate(call.shape(i), {1}).dims());
      ASSIGN_OR_RETURN(out, Scatter(out, indices, call.input(count + i), false));
    }
    return out;
  });
}

absl::Status DynamicPartition(Call& call) {
  const Shape& x = call.shape(0);
  const Shape& ids = call.shape(1);
  const auto count = call.attr<int64_t>("num_partitions");
  REQUIRE(count > 0 && count <= 1 << 16, "num_partitions is out of range");
  const bool ranked = x.has_rank() && ids.has_rank();
  REQUIRE(!ranked || (ids.rank() <= x.rank() && Unify(ids, AxesOf(x.dims(), 0, ids.rank()))),
          "the partitions %s do not fit %s", ToString(ids), ToString(x));
  const Shape row = ranked ? Shape(AxesOf(x.dims(), ids.rank())) : Shape();
  return call.YieldAll(std::vector<TensorType>(count, {call.dtype(0), Concatenate({kUnknownDim}, row)}),
                       [&]() -> Results {
                         const Ints partitions = *call.ints(1);
                         RETURN_IF_ERROR(CheckIndices(partitions, count));
                         std::vector<Ints> rows(count);
                         for (int64_t i = 0; i < std::ssize(partitions); ++i) rows[partitions[i]].push_back(i);
                         const Tensor data = call.input(0).Reshaped(Concatenate({std::ssize(partitions)}, row).dims());
                         std::vector<Tensor> parts;
                         for (const Ints& part : rows) parts.push_back(Take(data, 0, part));
                         return parts;
                       });
}

// Numbers that compare as the elements do, NaN apart.
Ints Keys(const Tensor& x) {
  if (!IsFloating(x.dtype())) return x.ToInts();
  return Map<double>(x, [](double value) { return value + 0.0; }).Bitcast(DType::kInt64).ToInts();
}

absl::Status Unique(Call& call) {
  const DType index_type = call.type_attr("out_idx", DType::kInt32);
  return call.YieldAll({{call.dtype(0), {kUnknownDim}}, {index_type, call.shape(0)}}, [&] {
    std::map<int64_t, int64_t> seen;
    Ints firsts, numbers;
    for (const int64_t key : Keys(call.input(0))) {
      const auto [entry, is_new] = seen.emplace(key, std::ssize(firsts));
      if (is_new) firsts.push_back(std::ssize(numbers));
      numbers.push_back(entry->second);
    }
    return std::vector{Take(call.input(0), 0, firsts), Tensor::Vector(numbers)};
  });
}

Ints PositionsNotIn(const Tensor& x, const Tensor& excluded) {
  const Ints keys = Keys(x), others = Keys(excluded);
  const std::set<int64_t> skipped(others.begin(), others.end());
  Ints positions;
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (!skipped.contains(keys[i])) positions.push_back(i);
  }
  return positions;
}

// Tensordot derives its axes with this op, so the length matters to inference.
absl::Status ListDiff(Call& call) {
  const std::optional<Tensor> x = call.known(0), excluded = call.known(1);
  const bool known = x && excluded && (call.evaluating() || IsInteger(x->dtype()));
  const Ints positions = known ? PositionsNotIn(*x, *excluded) : Ints();
  const Shape shape = {known ? std::ssize(positions) : kUnknownDim};
  return call.YieldAll({{call.dtype(0), shape}, {call.type_attr("out_idx", DType::kInt32), shape}},
                       [&] { return std::vector{Take(*x, 0, positions), Tensor::Vector(positions)}; });
}

}  // namespace

OpTable GatherOps() {
  using enum QuantRole;
  return {
      {"Gather", "T index", Gather, kMovement},
      {"GatherV2", "T index index:0", Gather, kMovement},
      {"GatherNd", "T index", GatherNd, kMovement},
      {"ScatterNd", "index number index:1", ScatterNd},
      {"TensorScatterUpdate", "T index T", TensorScatter<false>},
      {"TensorScatterAdd", "number index number", TensorScatter<true>},
      {"SparseToDense", "index index:1 T T:0", SparseToDense},
      {"UnsortedSegmentSum", "number index index:0", UnsortedSegmentSum},
      {"OneHot", "index index:0 T:0 T:0", OneHot},
      {"Where", "number", Where},
      {"DynamicStitch ParallelDynamicStitch", "index any... T", DynamicStitch},
      {"DynamicPartition", "T index", DynamicPartition},
      {"Unique", "number:1", Unique},
      {"ListDiff", "number:1 number:1", ListDiff},
  };
}

}  // namespace quantize::ops
