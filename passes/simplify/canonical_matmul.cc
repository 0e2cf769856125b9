// MatMul(x, W) with transposes  =>  MatMul([Transpose](x), W')
// MatMul(W, x)                  =>  Transpose(MatMul(Transpose(x), W'))
// BatchMatMul(x, W)             =>  Reshape(MatMul(Reshape(x, [-1, K]), W))
//
// where W is constant and is one matrix for the whole batch, and the rank of x is known.

#include <numeric>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/weights.h"

namespace quantize::simplify {
namespace {

struct Operand {
  Value value;
  bool transposed = false;
  int rank = 2;

  // The axis of the stored tensor that serves as the rows or as the columns.
  int row_axis() const { return rank - (transposed ? 1 : 2); }
  int column_axis() const { return rank - (transposed ? 2 : 1); }
};

Operand OperandOf(const Node& node, int index) {
  const Value value = node.input(index);
  if (node.Is("MatMul")) return {value, node.attr<bool>(index == 0 ? "transpose_a" : "transpose_b")};
  return {value, node.attr<bool>(index == 0 ? "adj_x" : "adj_y"), value.shape().rank()};
}

Value SwapLastAxes(Patch& patch, Value x, int rank, bool swap) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (swap) std::swap(order[rank - 2], order[rank - 1]);
  return AddTranspose(patch, DType::kFloat, x, order);
}

Value AddProduct(Patch& patch, const Operand& x, const Operand& weights) {
  const Shape& shape = weights.value.shape();
  Value matrix = weights.value;
  if (weights.rank > 2) matrix = patch.Reshape(DType::kFloat, matrix, {shape.dim(-2), shape.dim(-1)});
  matrix = SwapLastAxes(patch, matrix, 2, weights.transposed);
  Value rows = SwapLastAxes(patch, x.value, x.rank, x.transposed);
  if (x.rank > 2) rows = patch.Reshape(DType::kFloat, rows, {-1, shape.dim(weights.row_axis())});
  const Value product = patch.Float("MatMul", {rows, matrix}, {{"transpose_a", false}, {"transpose_b", false}});
  if (x.rank == 2) return product;

  SizeBuilder sizes(patch);
  std::vector<Size> dims;
  for (int axis = 0; axis < x.rank - 2; ++axis) dims.push_back(sizes.Dim(x.value, axis));
  dims.push_back(sizes.Dim(x.value, x.row_axis()));
  dims.emplace_back(shape.dim(weights.column_axis()));
  return sizes.Reshape(DType::kFloat, product, std::move(dims));
}

Outcome RespellProduct(const Node& node, Patch& patch) {
  if (!node.IsAnyOf({"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})) return Outcome::NoMatch();
  if (node.input(0).dtype() != DType::kFloat || node.input(1).dtype() != DType::kFloat) return Outcome::NoMatch();
  const bool weights_first = IsConstantWeights(node.input(0));
  if (weights_first == IsConstantWeights(node.input(1))) return Outcome::NoMatch();
  Operand x = OperandOf(node, weights_first ? 1 : 0);
  Operand weights = OperandOf(node, weights_first ? 0 : 1);
  if (node.Is("MatMul") && !weights_first && !x.transposed && !weights.transposed) return Outcome::NoMatch();

  const Shape& shape = weights.value.shape();
  if (x.rank < 2) return Outcome::Decline("the rank of its input is unknown");
  if (shape.num_elements() <= 0 || shape.num_elements() != shape.dim(-2) * shape.dim(-1) || weights.rank > x.rank) {
    return Outcome::Decline("its weights are not one matrix for the whole batch");
  }
  x.transposed ^= weights_first;
  weights.transposed ^= weights_first;
  return ReplaceWith(patch, node, SwapLastAxes(patch, AddProduct(patch, x, weights), x.rank, weights_first));
}

}  // namespace

absl::StatusOr<bool> CanonicalMatMul(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellProduct);
}

}  // namespace quantize::simplify
