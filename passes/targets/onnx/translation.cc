#include "passes/targets/onnx/translation.h"

#include <algorithm>
#include <numeric>

#include "rewriter/ops/ops.h"

namespace quantize::onnx {
namespace {

Ints WithoutUnitAxes(Ints order, const Dims& dims) {
  std::erase_if(order, [&](int64_t axis) { return dims[axis] == 1; });
  return order;
}

Tensor StoredValue(const Node& node) {
  if (const Tensor* constant = node.output().constant()) return *constant;
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs()) inputs.push_back(*input.constant());
  return Evaluate(node, inputs)->front();
}

}  // namespace

int64_t Held::Position(int64_t axis) const {
  return std::find(order.begin(), order.end(), axis < 0 ? axis + rank() : axis) - order.begin();
}

Ints Held::Positions(const Ints& axes) const {
  Ints positions;
  for (const int64_t axis : axes) positions.push_back(Position(axis));
  return positions;
}

Ints Held::OrderWithout(const Ints& axes) const {
  Ints rest;
  for (const int64_t axis : order) {
    if (std::ranges::contains(axes, axis)) continue;
    rest.push_back(axis - std::count_if(axes.begin(), axes.end(), [&](int64_t gone) { return gone < axis; }));
  }
  return rest;
}

Ints PlainOrder(int rank) {
  Ints order(std::max(rank, 0));
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints ChannelsFirst(int rank) {
  Ints order = PlainOrder(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

void Translation::Remark(const Node& node, std::string reason) {
  context_.declined.push_back({"write_onnx", node.name(), std::move(reason)});
}

Held Translation::Get(Value value) {
  if (!Has(value)) {
    // Anything but a constant is missing only after a refusal, when nothing will be written.
    held_[value] = {IsStored(*value.node) ? Const(StoredValue(*value.node)) : Name(), PlainOrder(value.shape().rank())};
  }
  return held_.at(value);
}

Held Translation::Get(Value value, const Ints& order) {
  Held x = Get(value);
  if (x.order == order) return x;
  if (const auto found = reordered_.find({value, order}); found != reordered_.end()) return found->second;
  const std::optional<Grid> grid = x.grid;
  Dims dims = value.shape().dims();
  if (const int added = static_cast<int>(order.size()) - x.rank(); added > 0) {
    dims.insert(dims.begin(), added, 1);
    for (int64_t& axis : x.order) axis += added;
    const Ints leading = PlainOrder(added);
    x.order.insert(x.order.begin(), leading.begin(), leading.end());
    Dims held_dims;
    for (const int64_t axis : x.order) held_dims.push_back(dims[axis]);
    x.name = FindConstant(x.name) != nullptr ? Reshape(x.name, held_dims) : Unsqueeze(x.name, leading);
  }
  return reordered_[{value, order}] = OnGrid({Reordered(x, order, dims), order}, grid);
}

Name Translation::Reordered(const Held& x, const Ints& order, const Dims& dims) {
  if (x.order == order) return x.name;
  Dims reordered;
  for (const int64_t axis : order) reordered.push_back(dims[axis]);
  const bool moves_nothing = WithoutUnitAxes(x.order, dims) == WithoutUnitAxes(order, dims);
  if (moves_nothing && std::count_if(dims.begin(), dims.end(), [](int64_t dim) { return dim <= 0; }) <= 1) {
    return Reshape(x.name, reordered);
  }
  return Transpose(x.name, x.Positions(order));
}

Name Translation::Int64(Value value) {
  return value.dtype() == DType::kInt64 ? Plain(value) : Cast(Plain(value), DType::kInt64);
}

Name Translation::ShapeOf(Value value) {
  if (value.shape().is_static()) return Indices(value.shape().dims());
  const Held x = Get(value);
  const Ints plain = PlainOrder(x.rank());
  const Name shape = Add("Shape", {x.name});
  return x.order == plain ? shape : Pick(shape, x.Positions(plain));
}

Name Translation::SizeOf(Value value, int axis) {
  const int64_t size = value.shape().dim(axis);
  if (size != kUnknownDim) return Const(Tensor::Scalar(size));
  const Held x = Get(value);
  return At(Add("Shape", {x.name}), 0, Const(Tensor::Scalar(x.Position(axis))));
}

Ints Translation::CommonOrder(const std::vector<Value>& operands, int rank) {
  for (const Value operand : operands) {
    const auto found = held_.find(operand);
    if (found != held_.end() && found->second.rank() == rank && found->second.order != PlainOrder(rank)) {
      return found->second.order;
    }
  }
  return PlainOrder(rank);
}

absl::Status Translation::Set(Value value, Held held) {
  held_[value] = std::move(held);
  return absl::OkStatus();
}

Name Translation::Quantize(const Name& x, const Grid& grid) {
  return Add("QuantizeLinear", {x, Scalar(grid.scale), Scalar(grid.zero_point, DType::kUint8)});
}

Held Translation::Dequantize(const Name& codes, Ints order, const Grid& grid) {
  const Name real = Add("DequantizeLinear", {codes, Scalar(grid.scale), Scalar(grid.zero_point, DType::kUint8)});
  codes_[real] = codes;
  return {real, std::move(order), grid};
}

Held Translation::OnGrid(Held x, const std::optional<Grid>& grid) {
  return x.grid || !grid ? x : Dequantize(Quantize(x.name, *grid), x.order, *grid);
}

// The sum of one tensor is that tensor, but unlike Identity it is not optimized away.
Held Translation::Shielded(const Held& x) { return x.grid ? Held{Add("Sum", {x.name}), x.order} : x; }

Held Translation::Squeezed(const Held& x, const Ints& axes) {
  return axes.empty() ? x : Held{Add("Squeeze", {x.name, Indices(x.Positions(axes))}), x.OrderWithout(axes)};
}

Held Translation::Expanded(Held x, Ints axes) {
  if (axes.empty()) return x;
  std::sort(axes.begin(), axes.end());
  // A sequence with its channels first is about to become an image with its channels first.
  Held result{.order = ChannelsFirst(x.rank() + static_cast<int>(axes.size()))};
  if (x.order == PlainOrder(x.rank()) || result.OrderWithout(axes) != x.order) {
    result.order = x.order;
    for (const int64_t added : axes) {
      for (int64_t& axis : result.order) axis += axis >= added ? 1 : 0;
      result.order.insert(result.order.begin() + added, added);
    }
  }
  Ints positions = result.Positions(axes);
  std::sort(positions.begin(), positions.end());
  result.name = Unsqueeze(x.name, positions);
  return result;
}

absl::StatusOr<Ints> ConstantInput(const Node& node, int index) {
  if (const Tensor* constant = node.input(index).constant()) return constant->ToInts();
  return Unsupported("its input %d is not constant", index);
}

absl::StatusOr<Ints> ConstantAxes(const Node& node, int index, int rank) {
  ASSIGN_OR_RETURN(Ints axes, ConstantInput(node, index));
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) return InvalidArgument("it has no axis %d", axis);
    if (axis < 0) axis += rank;
  }
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

absl::StatusOr<int64_t> ConstantAxis(const Node& node, int index, int rank) {
  ASSIGN_OR_RETURN(const Ints axes, ConstantAxes(node, index, rank));
  if (axes.size() != 1) return InvalidArgument("its input %d is not one axis", index);
  return axes[0];
}

bool IsStored(const Node& node) {
  if (node.output().constant() != nullptr) return true;
  return TraitsOf(node).role == QuantRole::kFakeQuant && node.input(0).constant() != nullptr && GridsOf(node).ok();
}

}  // namespace quantize::onnx
