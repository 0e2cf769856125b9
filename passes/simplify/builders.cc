#include "passes/simplify/builders.h"

#include <algorithm>

#include "passes/simplify/queries.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

std::optional<Ints> KnownNumbers(const std::vector<Size>& sizes) {
  Ints numbers;
  for (const Size& size : sizes) {
    if (!size.is_known()) return std::nullopt;
    numbers.push_back(size.number);
  }
  return numbers;
}

Tensor AsPairs(const Ints& numbers) { return Tensor::Of({std::ssize(numbers) / 2, 2}, numbers).CastTo(DType::kInt32); }

}  // namespace

Outcome ReplaceWith(Patch& patch, const Node& node, Value replacement) {
  patch.Replace(node.output(), replacement);
  return Outcome::Rewritten();
}

Value CloneOnto(Patch& patch, const Node& node, Value x, const Attrs& overrides) {
  std::vector<Value> inputs = node.inputs();
  inputs[0] = x;
  return patch.CloneWithInputs(node, std::move(inputs), overrides);
}

Value CloneChainOnto(Patch& patch, std::span<const Node* const> chain, Value x) {
  for (const Node* node : chain) x = CloneOnto(patch, *node, x);
  return x;
}

Value AddTranspose(Patch& patch, DType dtype, Value x, const Ints& permutation) {
  if (IsIdentityPermutation(permutation)) return x;
  const Value order = patch.Indices("permutation", permutation);
  const Value transposed = patch.Typed(dtype, "Transpose", {x, order}, {{"Tperm", DType::kInt32}});
  if (x.constant() == nullptr) return transposed;
  const auto folded = Evaluate(*transposed.node, std::vector{*x.constant(), *order.constant()});
  return folded.ok() ? patch.Const("transposed", folded->front()) : transposed;
}

Value AddPad(Patch& patch, DType dtype, Value x, const Ints& amounts) {
  if (AllEqual(amounts, 0)) return x;
  return patch.Typed(dtype, "Pad", {x, AddPaddings(patch, amounts)}, {{"Tpaddings", DType::kInt32}});
}

Value AddPaddings(Patch& patch, const Ints& amounts) { return patch.Const("paddings", AsPairs(amounts)); }

Value AddBias(Patch& patch, Value x, Tensor bias) {
  return patch.Float("BiasAdd", {x, patch.Const("bias", std::move(bias))}, {{"data_format", std::string("NHWC")}});
}

Value AddSlice(Patch& patch, DType dtype, Value x, Value begin, Value size) {
  return patch.Typed(dtype, "Slice", {x, begin, size}, {{"Index", DType::kInt32}});
}

Value AddConcat(Patch& patch, DType dtype, std::vector<Value> parts, int axis) {
  const int64_t count = std::ssize(parts);
  parts.push_back(AddAxis(patch, axis));
  return patch.Typed(dtype, "ConcatV2", std::move(parts), {{"N", count}, {"Tidx", DType::kInt32}});
}

Value AddAxis(Patch& patch, int axis) { return patch.Const("axis", Tensor::Scalar<int32_t>(axis)); }

Ints Permuted(const Ints& values, const Ints& permutation, int width) {
  Ints result;
  for (const int64_t from : permutation) {
    result.insert(result.end(), values.begin() + from * width, values.begin() + (from + 1) * width);
  }
  return result;
}

Ints Inverse(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Size SizeBuilder::Dim(Value x, int axis) {
  if (x.shape().dim(axis) != kUnknownDim) return x.shape().dim(axis);
  // Measuring the codes spares the engine their float form.
  if (x.node->Is("Dequantize")) x = x.node->input(0);
  auto found = std::find_if(shapes_.begin(), shapes_.end(), [&](const auto& entry) { return entry.first == x; });
  if (found == shapes_.end()) {
    found = shapes_.emplace(found, x, patch_.Typed(x.dtype(), "Shape", {x}, {{"out_type", DType::kInt32}}));
  }
  return Element(found->second, axis);
}

Size SizeBuilder::Element(Value vector, int index) {
  const auto& known = vector.type().elements;
  if (index < std::ssize(known) && known[index]) return *known[index];
  return Size(patch_.Typed(
      DType::kInt32, "StridedSlice",
      {vector, patch_.Indices("begin", {index}), patch_.Indices("end", {index + 1}), patch_.Indices("strides", {1})},
      {{"Index", DType::kInt32}, {"shrink_axis_mask", int64_t{1}}}));
}

Size SizeBuilder::Add(Size a, Size b) {
  if (a.is_known() && b.is_known()) return a.number + b.number;
  return b.Is(0) ? a : a.Is(0) ? b : Apply("Add", a, b);
}

Size SizeBuilder::Sub(Size a, Size b) {
  if (a.is_known() && b.is_known()) return a.number - b.number;
  return b.Is(0) ? a : Apply("Sub", a, b);
}

Size SizeBuilder::Mul(Size a, Size b) {
  if (a.is_known() && b.is_known()) return a.number * b.number;
  return b.Is(1) ? a : a.Is(1) ? b : Apply("Mul", a, b);
}

Size SizeBuilder::Max(Size a, Size b) {
  return a.is_known() && b.is_known() ? Size(std::max(a.number, b.number)) : Apply("Maximum", a, b);
}

Size SizeBuilder::Div(Size a, int64_t divisor) {
  return a.is_known() ? Size((a.number - Mod(a, divisor).number) / divisor) : Apply("FloorDiv", a, divisor);
}

Size SizeBuilder::Mod(Size a, int64_t divisor) {
  if (a.is_known() || divisor == 1) return (a.number % divisor + divisor) % divisor;
  return Apply("FloorMod", a, divisor);
}

Value SizeBuilder::Vector(absl::string_view name, const std::vector<Size>& sizes) {
  if (const std::optional<Ints> numbers = KnownNumbers(sizes)) return patch_.Indices(name, *numbers);
  std::vector<Value> scalars;
  for (const Size& size : sizes) scalars.push_back(Scalar(size));
  return Stack(std::move(scalars));
}

Value SizeBuilder::Pairs(absl::string_view name, const std::vector<Size>& sizes) {
  if (const std::optional<Ints> numbers = KnownNumbers(sizes)) return patch_.Const(name, AsPairs(*numbers));
  std::vector<Value> rows;
  for (size_t i = 0; i < sizes.size(); i += 2) rows.push_back(Vector(name, {sizes[i], sizes[i + 1]}));
  return Stack(std::move(rows));
}

Value SizeBuilder::Reshape(DType dtype, Value x, std::vector<Size> dims) {
  const auto is_open = [](const Size& size) { return !size.is_known() || size.number <= 0; };
  const auto open = std::find_if(dims.begin(), dims.end(), is_open);
  if (std::count_if(dims.begin(), dims.end(), is_open) == 1 && !open->is_known()) *open = Size(kUnknownDim);
  return patch_.Typed(dtype, "Reshape", {x, Vector("shape", dims)}, {{"Tshape", DType::kInt32}});
}

Value SizeBuilder::Scalar(Size size) {
  return size.is_known() ? patch_.Const("size", Tensor::Scalar(static_cast<int32_t>(size.number))) : size.value;
}

Size SizeBuilder::Apply(absl::string_view op, Size a, Size b) {
  return Size(patch_.Typed(DType::kInt32, op, {Scalar(a), Scalar(b)}));
}

Value SizeBuilder::Stack(std::vector<Value> parts) {
  const int64_t count = std::ssize(parts);
  return patch_.Typed(DType::kInt32, "Pack", std::move(parts), {{"N", count}, {"axis", int64_t{0}}});
}

}  // namespace quantize::simplify
