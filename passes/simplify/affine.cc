#include "passes/simplify/affine.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

using Doubles = std::vector<double>;

std::optional<Doubles> ConstantDoubles(Value value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->dtype() != DType::kFloat || tensor->size() == 0) return std::nullopt;
  return Doubles(tensor->floats().begin(), tensor->floats().end());
}

Tensor Repeated(const Doubles& pattern, int64_t count, int64_t first) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(pattern[(first + i) % std::ssize(pattern)]);
  return Tensor::Vector(values);
}

std::optional<AffineStep> MatchBatchNorm(const Node& node) {
  const bool is_fused = !node.Is("BatchNormWithGlobalNormalization");
  if ((is_fused && node.attr<bool>("is_training", true)) || UsedPorts(node) != std::vector{0}) return std::nullopt;
  const std::optional<Doubles> gamma = ConstantDoubles(node.input(is_fused ? 1 : 4));
  const std::optional<Doubles> beta = ConstantDoubles(node.input(is_fused ? 2 : 3));
  const std::optional<Doubles> mean = ConstantDoubles(node.input(is_fused ? 3 : 1));
  const std::optional<Doubles> variance = ConstantDoubles(node.input(is_fused ? 4 : 2));
  if (!gamma || !beta || !mean || !variance) return std::nullopt;
  const size_t channels = mean->size();
  if (gamma->size() != channels || beta->size() != channels || variance->size() != channels) return std::nullopt;

  const double epsilon = is_fused ? node.attr<float>("epsilon", 1e-4f) : node.attr<float>("variance_epsilon");
  const bool has_gamma = is_fused || node.attr<bool>("scale_after_normalization");
  Doubles scales(channels);
  Doubles offsets(channels);
  for (size_t c = 0; c < channels; ++c) {
    scales[c] = (has_gamma ? (*gamma)[c] : 1.0) / std::sqrt((*variance)[c] + epsilon);
    offsets[c] = (*beta)[c] - (*mean)[c] * scales[c];
  }
  return AffineStep{node.input(0), {std::move(scales), std::move(offsets)}, AffineStep::Extent::kLastAxis};
}

std::optional<AffineStep> MatchBiasAdd(const Node& node) {
  const std::optional<Doubles> bias = ConstantDoubles(node.input(1));
  if (!bias) return std::nullopt;
  return AffineStep{node.input(0), {Doubles(bias->size(), 1), *bias}, AffineStep::Extent::kLastAxis};
}

// Nothing unless the constant, without its leading ones, has exactly the trailing sizes of `shape`.
std::optional<AffineStep::Extent> ExtentOf(const Tensor& constant, const Shape& shape) {
  if (constant.rank() > std::max(shape.rank(), 0)) return std::nullopt;
  const Dims& dims = constant.dims();
  const auto first = std::find_if(dims.begin(), dims.end(), [](int64_t dim) { return dim != 1; });
  const auto axes = dims.end() - first;
  if (!std::equal(first, dims.end(), shape.dims().end() - axes)) return std::nullopt;
  return axes == 0   ? AffineStep::Extent::kScalar
         : axes == 1 ? AffineStep::Extent::kLastAxis
                     : AffineStep::Extent::kSeveralAxes;
}

std::optional<AffineStep> MatchArithmetic(const Node& node) {
  const bool constant_first = node.input(1).constant() == nullptr;
  const Value x = node.input(constant_first ? 1 : 0);
  const Value operand = node.input(constant_first ? 0 : 1);
  const bool divides = node.IsAnyOf({"RealDiv", "Div"});
  if (operand.constant() == nullptr || (divides && constant_first)) return std::nullopt;
  const std::optional<AffineStep::Extent> extent = ExtentOf(*operand.constant(), x.shape());
  std::optional<Doubles> numbers = extent ? ConstantDoubles(operand) : std::nullopt;
  if (!numbers) return std::nullopt;

  const size_t count = numbers->size();
  if (divides || node.Is("Mul")) {
    for (double& number : *numbers) number = divides ? 1 / number : number;
    return AffineStep{x, {*std::move(numbers), Doubles(count, 0)}, *extent};
  }
  const bool negates_constant = node.Is("Sub") && !constant_first;
  const bool negates_input = node.Is("Sub") && constant_first;
  for (double& number : *numbers) number = negates_constant ? -number : number;
  return AffineStep{x, {Doubles(count, negates_input ? -1 : 1), *std::move(numbers)}, *extent};
}

std::optional<AffineStep> MatchByOp(const Node& node) {
  if (IsBatchNorm(node)) return MatchBatchNorm(node);
  if (node.IsAnyOf({"BiasAdd", "BiasAddV1"})) return MatchBiasAdd(node);
  if (node.IsAnyOf({"Mul", "RealDiv", "Div", "Add", "AddV2", "Sub"})) return MatchArithmetic(node);
  if (node.Is("Neg")) return AffineStep{node.input(0), {{-1}, {0}}};
  return std::nullopt;
}

bool IsFinite(const Affine& affine) {
  for (int64_t i = 0; i < affine.period(); ++i) {
    if (!std::isfinite(affine.scale(i)) || !std::isfinite(affine.offset(i))) return false;
  }
  return true;
}

// Given that input and output have the same last size: whether each element keeps its place along that axis.
bool LeavesLastAxis(const Node& node) {
  const int rank = node.input(0).shape().rank();
  if (node.Is("Transpose")) return PermutationOf(node.output()).value_or(Ints{-1}).back() == rank - 1;
  if (node.Is("BatchToSpaceND")) return node.input(1).shape().is_static() && node.input(1).shape().dim(0) + 1 < rank;
  if (node.Is("StridedSlice")) {
    return AllEqual(ConstantInts(node.input(3)), 1) && node.attr<int64_t>("new_axis_mask") == 0 &&
           node.attr<int64_t>("shrink_axis_mask") == 0;
  }
  if (node.Is("Mean")) {
    const std::optional<Ints> axes = ConstantAxes(node.input(1), rank);
    return axes && std::count(axes->begin(), axes->end(), rank - 1) == 0;
  }
  return node.IsAnyOf({"Slice", "BatchToSpace", "MaxPool", "AvgPool"});
}

}  // namespace

Affine::Affine(std::vector<double> scales, std::vector<double> offsets)
    : scales_(std::move(scales)), offsets_(std::move(offsets)) {}

bool Affine::scales() const {
  constexpr double kRounding = 4 * std::numeric_limits<float>::epsilon();
  return std::any_of(scales_.begin(), scales_.end(), [](double scale) { return std::abs(scale - 1) > kRounding; });
}

bool Affine::shifts() const {
  return std::any_of(offsets_.begin(), offsets_.end(), [](double offset) { return offset != 0; });
}

bool Affine::keeps_order() const {
  return std::all_of(scales_.begin(), scales_.end(), [](double scale) { return scale >= 0; });
}

Affine Affine::Then(const Affine& next) const {
  const int64_t count = std::lcm(period(), next.period());
  Doubles scales(count);
  Doubles offsets(count);
  for (int64_t i = 0; i < count; ++i) {
    scales[i] = scale(i) * next.scale(i);
    offsets[i] = offset(i) * next.scale(i) + next.offset(i);
  }
  return {std::move(scales), std::move(offsets)};
}

Tensor Affine::Scales(int64_t count, int64_t first) const { return Repeated(scales_, count, first); }

Tensor Affine::Offsets(int64_t count, int64_t first) const { return Repeated(offsets_, count, first); }

std::optional<AffineStep> MatchAffineStep(const Node& node) {
  if (node.output().dtype() != DType::kFloat || !IsChannelsLast(node)) return std::nullopt;
  std::optional<AffineStep> step = MatchByOp(node);
  return step && IsFinite(step->affine) ? step : std::nullopt;
}

Passage Passage::And(const Passage& other) const {
  return {std::gcd(channels, other.channels), needs_kept_order || other.needs_kept_order,
          admits_clamps && other.admits_clamps};
}

std::optional<Passage> PassageThrough(const Node& node) {
  if (IsReshaping(node) || node.Is("Identity")) return Passage{};
  const int64_t channels = node.output().shape().dim(-1);
  if (channels <= 0 || !IsChannelsLast(node)) return std::nullopt;
  if (node.Is("DepthToSpace")) return Passage{channels};
  if (node.input(0).shape().dim(-1) != channels || !LeavesLastAxis(node)) return std::nullopt;
  return Passage{channels, node.Is("MaxPool"), !node.IsAnyOf({"AvgPool", "Mean"})};
}

}  // namespace quantize::simplify
