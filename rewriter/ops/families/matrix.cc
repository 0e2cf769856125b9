#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/gemm.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

// The two operands of a product, either of which may be transposed.
class Operands {
 public:
  explicit Operands(const Call& call)
      : call_(call),
        transposed_{call.attr<bool>("transpose_a") || call.attr<bool>("adj_x"),
                    call.attr<bool>("transpose_b") || call.attr<bool>("adj_y")} {}

  absl::StatusOr<Shape> ProductShape() const {
    const Shape& a = call_.shape(0);
    const Shape& b = call_.shape(1);
    if (!a.has_rank() || !b.has_rank()) return Shape();
    REQUIRE(
        a.rank() >= 2 && b.rank() >= 2 && Compatible(a.dim(transposed_[0] ? -2 : -1), b.dim(transposed_[1] ? -1 : -2)),
        "the matrices %s and %s cannot be multiplied", ToString(a), ToString(b));
    ASSIGN_OR_RETURN(const Shape batch,
                     Broadcast(AxesOf(a.dims(), 0, a.rank() - 2), AxesOf(b.dims(), 0, b.rank() - 2)));
    return Concatenate(batch, {a.dim(transposed_[0] ? -1 : -2), b.dim(transposed_[1] ? -2 : -1)});
  }

  Tensor Oriented(int index) const {
    const Tensor& x = call_.input(index);
    Ints order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    if (transposed_[index]) std::reverse(order.end() - 2, order.end());
    return Transpose(x, order);
  }

 private:
  const Call& call_;
  std::array<bool, 2> transposed_;
};

absl::Status MatMul(Call& call) {
  const Operands operands(call);
  ASSIGN_OR_RETURN(const Shape shape, operands.ProductShape());
  return call.Yield(call.type_attr("Tout", call.dtype(0)), shape,
                    [&] { return MatrixProduct(operands.Oriented(0), operands.Oriented(1)); });
}

// Its operands may differ in type.
absl::Status BatchMatMulV3(Call& call) {
  for (const int i : {0, 1}) {
    REQUIRE(!call.evaluating() || IsFloating(call.dtype(i)) || IsInteger(call.dtype(i)),
            "input %d holds no real numbers", i);
  }
  return MatMul(call);
}

absl::Status QuantizedMatMul(Call& call) {
  const Operands operands(call);
  ASSIGN_OR_RETURN(const Shape shape, operands.ProductShape());
  RETURN_IF_ERROR(call.Yield(DType::kQint32, shape, [&]() -> Result {
    ASSIGN_OR_RETURN(const Tensor a, Centered(operands.Oriented(0), Range::OfInputs(call, 2)));
    ASSIGN_OR_RETURN(const Tensor b, Centered(operands.Oriented(1), Range::OfInputs(call, 4)));
    Tensor out(DType::kInt32, shape.dims());
    MultiplyAdd({a.data<float>(), a.dim(0), a.dim(1)}, {b.data<float>(), b.dim(0), b.dim(1)},
                MatrixView<int32_t>{out.mutable_data<int32_t>(), a.dim(0), b.dim(1)});
    return out;
  }));
  return YieldProductRange(call);
}

// An Einsum equation with one character for each axis. The axes of an ellipsis get the characters from 1 up, counted
// from the last.
struct Equation {
  std::vector<std::string> inputs;
  std::string output;
  // By character.
  Dims sizes = Dims(128, 1);

  Dims DimsOf(const std::string& labels) const {
    Dims dims;
    for (const char label : labels) dims.push_back(sizes[label]);
    return dims;
  }
};

constexpr int kMaxEllipsisAxes = 31;

bool Has(const std::string& labels, char label) { return labels.contains(label); }

std::string SpellEllipsis(absl::string_view term, int axes) {
  std::string labels;
  for (int axis = axes; axis > 0; --axis) labels.push_back(static_cast<char>(axis));
  return absl::StrReplaceAll(term, {{"...", labels}});
}

absl::StatusOr<Equation> ParseEquation(const Call& call) {
  const std::string text = absl::StrReplaceAll(call.attr<std::string>("equation"), {{" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(text, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  const std::string letters = absl::StrReplaceAll(text, {{"...", ""}, {"->", ""}, {",", ""}});
  REQUIRE(sides.size() == 2 && terms.size() == call.num_inputs() && terms.size() <= 2 &&
              std::all_of(letters.begin(), letters.end(), absl::ascii_isalnum),
          "the equation '%s' is malformed", text);
  Equation equation;
  std::string seen;
  int most_axes = 0;
  for (int i = 0; i < call.num_inputs(); ++i) {
    const Shape& x = call.shape(i);
    const int spare = std::clamp(x.rank() - static_cast<int>(SpellEllipsis(terms[i], 0).size()), 0, kMaxEllipsisAxes);
    const std::string& labels = equation.inputs.emplace_back(SpellEllipsis(terms[i], spare));
    REQUIRE(labels.size() == x.rank(), "'%s' does not name the axes of %s", terms[i], ToString(x));
    most_axes = std::max(most_axes, spare);
    for (int axis = 0; axis < x.rank(); ++axis) {
      int64_t& size = equation.sizes[labels[axis]];
      if (labels[axis] > kMaxEllipsisAxes && Has(seen, labels[axis]))
        RETURN_IF_ERROR(SameSize(size, x.dim(axis)).status());
      ASSIGN_OR_RETURN(const Shape both, Broadcast({size}, {x.dim(axis)}));
      size = both.dim(0);
      seen.push_back(labels[axis]);
    }
  }
  equation.output = SpellEllipsis(sides[1], most_axes);
  for (const char label : equation.output) {
    REQUIRE(Has(seen, label) && equation.output.find(label) == equation.output.rfind(label),
            "the result of '%s' does not follow from its operands", text);
  }
  return equation;
}

// x with its axes in the order `wanted`. A repeated label takes the diagonal, and an axis of size 1 is broadcast.
Tensor Arrange(const Equation& equation, const Tensor& x, const std::string& labels, const std::string& wanted) {
  if (labels == wanted && x.dims() == equation.DimsOf(wanted)) return x;
  const View source = View::Repeating(x.dims(), x.rank());
  View view{0, Ints(wanted.size())};
  for (size_t axis = 0; axis < labels.size(); ++axis) view.strides[wanted.find(labels[axis])] += source.strides[axis];
  return ReadBlock(x, equation.DimsOf(wanted), view);
}

// Every equation is one batched matrix product. A single operand is multiplied by 1, and a label that only one
// operand sums over is broadcast in the other.
Tensor Contract(const Equation& equation, const Tensor& a, const Tensor& b) {
  const std::string& left = equation.inputs[0];
  const std::string right = equation.inputs.size() > 1 ? equation.inputs[1] : "";
  std::string batch, rows, columns, summed;
  for (const char label : left + right) {
    std::string& group = !Has(equation.output, label) ? summed
                         : !Has(right, label)         ? rows
                         : Has(left, label)           ? batch
                                                      : columns;
    if (!Has(group, label)) group.push_back(label);
  }
  const auto size = [&](const std::string& labels) { return NumElements(equation.DimsOf(labels)); };
  const Tensor product = MatrixProduct(
      Arrange(equation, a, left, batch + rows + summed).Reshaped({size(batch), size(rows), size(summed)}),
      Arrange(equation, b, right, batch + summed + columns).Reshaped({size(batch), size(summed), size(columns)}));
  const std::string labels = batch + rows + columns;
  return Arrange(equation, product.Reshaped(equation.DimsOf(labels)), labels, equation.output);
}

absl::Status Einsum(Call& call) {
  const std::vector<std::string> terms = absl::StrSplit(call.attr<std::string>("equation"), absl::ByAnyChar(",-"));
  for (int i = 0; i < call.num_inputs(); ++i) {
    if (call.shape(i).has_rank()) continue;
    if (i >= std::ssize(terms) || Has(terms[i], '.') || Has(terms[i], ' ')) return call.Declare({call.dtype(0)});
    call.mutable_type(i).shape = Shape::OfRank(static_cast<int>(terms[i].size()));
  }
  ASSIGN_OR_RETURN(const Equation equation, ParseEquation(call));
  return call.Yield(call.dtype(0), equation.DimsOf(equation.output), [&] {
    return Contract(equation, call.input(0), call.num_inputs() > 1 ? call.input(1) : Tensor::Scalar(1.0f));
  });
}

}  // namespace

OpTable MatrixOps() {
  using enum QuantRole;
  return {
      {"MatMul", "number:2 number:2", MatMul, kLayer},
      {"BatchMatMul BatchMatMulV2", "number number", MatMul},
      {"BatchMatMulV3", "any any", BatchMatMulV3},
      {"Einsum", "number number...", Einsum},
      {"QuantizedMatMul", "code:2 code:2 float:0 float:0 float:0 float:0", QuantizedMatMul},
  };
}

}  // namespace quantize::ops
