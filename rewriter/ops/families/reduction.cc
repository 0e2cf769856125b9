#include <functional>
#include <limits>
#include <numeric>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

template <class T, class F>
Tensor Fold(const Tensor& x, const Dims& kept, T start, F f) {
  const Tensor in = As<T>(x);
  Tensor out = Tensor::Uninitialized(DTypeOf<T>(), kept);
  std::fill_n(out.mutable_data<T>(), out.size(), start);
  ForEachRun(x.dims(), {View::Of(x.dims()), View::Repeating(kept, kept.size())}, [&](const Run& run) {
    const T* values = in.data<T>() + run.offset[0];
    T* result = out.mutable_data<T>() + run.offset[1];
    if (run.step[1] == 0) {
      *result = std::accumulate(values, values + run.length, *result, f);
    } else {
      std::transform(result, result + run.length, values, result, f);
    }
  });
  return out;
}

// The end of a type's range, which an extreme over no elements gives.
template <class T>
T Extreme(DType dtype, bool highest) {
  if constexpr (std::is_floating_point_v<T>) {
    return highest ? std::numeric_limits<T>::infinity() : -std::numeric_limits<T>::infinity();
  } else {
    if (dtype == DType::kBool) return highest;
    const bool is_signed = Tensor::Scalar<int64_t>(-1).CastTo(dtype).ToInts()[0] < 0;
    const auto top = static_cast<T>(~uint64_t{0} >> (64 - 8 * SizeOf(dtype) + (is_signed ? 1 : 0)));
    return highest ? top : (is_signed ? -top - 1 : 0);
  }
}

Tensor MaxTo(const Tensor& x, const Dims& kept) {
  return InArithmeticType(x.dtype(), [&]<class T>(T) {
    return Fold(x, kept, Extreme<T>(x.dtype(), false), [](T a, T b) { return Larger(a, b); });
  });
}

Tensor MinTo(const Tensor& x, const Dims& kept) {
  return InArithmeticType(x.dtype(), [&]<class T>(T) {
    return Fold(x, kept, Extreme<T>(x.dtype(), true), [](T a, T b) { return Smaller(a, b); });
  });
}

Tensor ProductTo(const Tensor& x, const Dims& kept) {
  return InArithmeticType(x.dtype(), [&]<class T>(T) { return Fold(x, kept, T{1}, std::multiplies<T>()); });
}

Tensor NormTo(const Tensor& x, const Dims& kept) {
  return Map<double>(SumTo(Multiply(x, x), kept), [](double sum) { return std::sqrt(sum); });
}

template <Tensor (*kReduce)(const Tensor&, const Dims&)>
absl::Status Reduce(Call& call) {
  const bool keep_dims = call.attr<bool>("keep_dims");
  const Shape& x = call.shape(0);
  const std::optional<Ints> axes = call.ints(1);
  if (!x.has_rank() || !axes) return call.Declare({call.dtype(0), keep_dims ? RankOnly(x) : Shape()});
  ASSIGN_OR_RETURN(const std::vector<bool> reduced, AxisMask(*axes, x.rank()));
  Dims kept, remaining;
  for (int axis = 0; axis < x.rank(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : x.dim(axis));
    if (!reduced[axis]) remaining.push_back(x.dim(axis));
  }
  return call.Yield(call.dtype(0), keep_dims ? kept : remaining, [&] { return kReduce(call.input(0), kept); });
}

// Calls visit(offset of the first element, step) for each line along an axis.
void ForEachLine(const AxisSplit& split, absl::FunctionRef<void(int64_t, int64_t)> visit) {
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t inner = 0; inner < split.inner; ++inner) visit(outer * split.size * split.inner + inner, split.inner);
  }
}

// The first of equal elements wins.
template <class Better>
absl::Status ArgBest(Call& call) {
  const DType dtype = call.type_attr("output_type", DType::kInt64);
  const Shape& x = call.shape(0);
  if (!x.has_rank() || !call.integer(1)) return call.Declare({dtype, WithoutAxis(RankOnly(x), 0)});
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(*call.integer(1), x.rank()));
  REQUIRE(x.dim(axis) != 0, "axis %d of %s is empty", axis, ToString(x));
  return call.Yield(dtype, WithoutAxis(x, axis), [&] {
    return InArithmeticType(call.dtype(0), [&]<class T>(T) {
      const Tensor in = As<T>(call.input(0));
      Ints best;
      ForEachLine(AxisSplit(x.dims(), axis), [&](int64_t offset, int64_t step) {
        const T* line = in.data<T>() + offset;
        int64_t& index = best.emplace_back(0);
        for (int64_t i = 1; i < in.dim(axis); ++i) index = Better()(line[i * step], line[index * step]) ? i : index;
      });
      return Tensor::Vector(best);
    });
  });
}

template <class F, int kStart>
absl::Status Scan(Call& call) {
  const bool exclusive = call.attr<bool>("exclusive");
  const bool reverse = call.attr<bool>("reverse");
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(*call.integer(1), call.shape(0).rank()));
    return InArithmeticType(call.dtype(0), [&]<class T>(T) {
      Tensor out = As<T>(call.input(0)).Clone();
      const AxisSplit split(out.dims(), axis);
      ForEachLine(split, [&](int64_t offset, int64_t step) {
        T total = kStart;
        for (int64_t i = 0; i < split.size; ++i) {
          T& element = out.mutable_data<T>()[offset + (reverse ? split.size - 1 - i : i) * step];
          const T before = std::exchange(total, F()(total, element));
          element = exclusive ? before : total;
        }
      });
      return out;
    });
  });
}

template <bool kLog>
absl::Status Softmax(Call& call) {
  REQUIRE(call.shape(0).rank() != 0, "its input is a scalar");
  return call.Yield(call.dtype(0), call.shape(0), [&] {
    const Tensor& x = call.input(0);
    const Dims kept = WithDim(x.dims(), -1, 1).dims();
    const Tensor shifted = Subtract(x, MaxTo(x, kept));
    const Tensor powers = Map<float>(shifted, [](float value) { return std::exp(value); });
    const Tensor sums = SumTo(powers, kept);
    if (kLog) return Subtract(shifted, Map<float>(sums, [](float sum) { return std::log(sum); }));
    return Combine<float>(powers, sums, std::divides<>());
  });
}

absl::Status L2Loss(Call& call) {
  return call.Yield(call.dtype(0), Shape::Scalar(), [&] {
    const Tensor& x = call.input(0);
    return Multiply(SumTo(Multiply(x, x), Dims(x.rank(), 1)), Tensor::Scalar(0.5f));
  });
}

// Largest first, and equal elements in their order.
std::vector<Tensor> LargestOfRows(const Tensor& x, int64_t count) {
  const Tensor in = As<double>(x);
  const AxisSplit rows(x.dims(), x.rank() - 1);
  Ints order(rows.size), indices, positions;
  for (int64_t row = 0; row < rows.outer; ++row) {
    const double* values = in.data<double>() + row * rows.size;
    const auto key = [&](int64_t i) { return std::isnan(values[i]) ? -INFINITY : -values[i]; };
    std::iota(order.begin(), order.end(), int64_t{0});
    std::partial_sort(order.begin(), order.begin() + count, order.end(),
                      [&](int64_t a, int64_t b) { return std::pair(key(a), a) < std::pair(key(b), b); });
    for (int64_t i = 0; i < count; ++i) {
      indices.push_back(order[i]);
      positions.push_back(row * rows.size + order[i]);
    }
  }
  return {Take(x.Reshaped({x.size()}), 0, positions), Tensor::Vector(indices)};
}

absl::Status TopK(Call& call) {
  const std::optional<int64_t> count = call.num_inputs() > 1 ? call.integer(1) : call.attr<int64_t>("k");
  const Shape& x = call.shape(0);
  REQUIRE(x.rank() != 0 && count.value_or(0) >= 0 && (x.dim(-1) == kUnknownDim || count.value_or(0) <= x.dim(-1)),
          "it cannot take %d elements from each row of %s", count.value_or(0), ToString(x));
  const Shape shape = WithDim(x, -1, count.value_or(kUnknownDim));
  return call.YieldAll({{call.dtype(0), shape}, {call.type_attr("index_type", DType::kInt32), shape}},
                       [&] { return LargestOfRows(call.input(0), *count); });
}

// For each element, how many boundaries it has reached.
absl::Status Bucketize(Call& call) {
  const auto boundaries = call.attr<std::vector<float>>("boundaries");
  REQUIRE(std::is_sorted(boundaries.begin(), boundaries.end()), "its boundaries are not sorted");
  return call.Yield(DType::kInt32, call.shape(0), [&] {
    return Map<double>(call.input(0), [&](double x) -> int64_t {
      return std::upper_bound(boundaries.begin(), boundaries.end(), x) - boundaries.begin();
    });
  });
}

// For each row, where its values would go in the same row of input 0, which is sorted.
template <bool kAfterEquals>
absl::Status SearchSorted(Call& call) {
  RETURN_IF_ERROR(SameSize(call.dim(0, 0), call.dim(1, 0)).status());
  return call.Yield(call.type_attr("out_type", DType::kInt32), call.shape(1), [&] {
    const Tensor sorted = As<double>(call.input(0)), wanted = As<double>(call.input(1));
    Ints positions;
    for (const double value : wanted.values<double>()) {
      const std::span<const double> row = sorted.Rows(std::ssize(positions) / wanted.dim(1), 1).values<double>();
      const auto precedes = [=](double element) { return kAfterEquals ? element <= value : element < value; };
      positions.push_back(std::partition_point(row.begin(), row.end(), precedes) - row.begin());
    }
    return Tensor::Vector(positions);
  });
}

// How often each number below input 1 occurs in a vector or in each row, with weights unless input 2 is empty.
absl::Status DenseBincount(Call& call) {
  const Shape& x = call.shape(0);
  REQUIRE(x.rank() != 0 && x.rank() <= 2, "its input %s is no vector or matrix", ToString(x));
  ASSIGN_OR_RETURN(const Shape bins, call.AsShape(1));
  const Shape shape = WithDim(x, -1, bins.dim(0));
  return call.Yield(call.dtype(2), shape, [&]() -> Result {
    const Tensor weights = As<double>(call.input(2));
    REQUIRE(weights.size() == 0 || weights.dims() == x.dims(), "its weights do not fit %s", ToString(x));
    const bool binary = call.attr<bool>("binary_output");
    const Ints numbers = *call.ints(0);
    std::vector<double> counts(shape.num_elements());
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      REQUIRE(numbers[i] >= 0, "it cannot count %d", numbers[i]);
      if (numbers[i] >= bins.dim(0)) continue;
      double& count = counts[i / x.dim(-1) * bins.dim(0) + numbers[i]];
      count = binary ? 1 : count + (weights.size() == 0 ? 1 : weights.data<double>()[i]);
    }
    return Tensor::Vector(counts);
  });
}

}  // namespace

OpTable ReductionOps() {
  using enum QuantRole;
  return {
      {"Mean", "number index", Reduce<MeanTo>, kMean},
      {"Sum", "number index", Reduce<SumTo>},
      {"Prod", "number index", Reduce<ProductTo>},
      {"Max Any", "number index", Reduce<MaxTo>},
      {"Min All", "number index", Reduce<MinTo>},
      {"EuclideanNorm", "real index", Reduce<NormTo>},
      {"L2Loss", "real", L2Loss},
      {"ArgMax", "number index:0", ArgBest<std::greater<>>},
      {"ArgMin", "number index:0", ArgBest<std::less<>>},
      {"Cumsum", "number index:0", Scan<std::plus<>, 0>},
      {"Cumprod", "number index:0", Scan<std::multiplies<>, 1>},
      {"Softmax", "real", Softmax<false>},
      {"LogSoftmax", "real", Softmax<true>},
      {"Bucketize", "number", Bucketize},
      {"LowerBound", "number:2 number:2", SearchSorted<false>},
      {"UpperBound", "number:2 number:2", SearchSorted<true>},
      {"DenseBincount", "index index:0 number", DenseBincount},
      {"TopK", "number", TopK},
      {"TopKV2", "number index:0", TopK},
  };
}

}  // namespace quantize::ops
