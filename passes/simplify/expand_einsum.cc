// Einsum(a, b)  =>  Transpose(Reshape(MatMul(Reshape(Transpose(a)), Reshape(Transpose(b)))))
//
// with BatchMatMulV2 if the operands share an axis that the result keeps. Steps that change nothing are left out, and
// constant weights go on the right. An axis that only one operand has and the result lacks is summed first, and an
// Einsum of one operand needs no product. Diagonals are not handled.

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/weights.h"

namespace quantize::simplify {
namespace {

// The axes that an ellipsis stands for are labelled with digits, counted from the last.
constexpr absl::string_view kEllipsisLabels = "9876543210";

bool Has(const std::string& labels, char label) { return absl::StrContains(labels, label); }

std::string Filter(std::string labels, const std::string& others, bool shared) {
  std::erase_if(labels, [&](char label) { return Has(others, label) != shared; });
  return labels;
}

std::string Shared(std::string labels, const std::string& others) { return Filter(std::move(labels), others, true); }
std::string Without(std::string labels, const std::string& others) { return Filter(std::move(labels), others, false); }

Ints AxesOf(const std::string& wanted, const std::string& labels) {
  Ints axes;
  for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
  return axes;
}

// One label per axis; nothing if the rank is needed and unknown, or if a label repeats.
std::optional<std::string> LabelsOf(std::string subscript, int rank) {
  if (const size_t dots = subscript.find("..."); dots != std::string::npos) {
    const int64_t count = rank - std::ssize(subscript) + 3;
    if (rank < 0 || count < 0 || count > std::ssize(kEllipsisLabels)) return std::nullopt;
    subscript.replace(dots, 3, std::string(kEllipsisLabels.substr(kEllipsisLabels.size() - count)));
  }
  std::string sorted = subscript;
  std::sort(sorted.begin(), sorted.end());
  if (std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end()) return std::nullopt;
  return subscript;
}

struct Term {
  Value value;
  std::string labels;
};

class Contraction {
 public:
  Contraction(std::vector<Term> operands, std::string result, Patch& patch)
      : operands_(std::move(operands)), result_(std::move(result)), patch_(patch), sizes_(patch) {}

  Value Stage() {
    if (operands_.size() == 1) return Arrange(operands_[0], {result_}, /*merge=*/false);
    if (ShouldSwap()) std::swap(operands_[0], operands_[1]);
    const Term& a = operands_[0];
    const Term& b = operands_[1];
    const std::string batch = Shared(Shared(result_, a.labels), b.labels);
    const std::string rows = Without(Shared(a.labels, result_), batch);
    const std::string columns = Without(Shared(result_, b.labels), batch);
    const std::string depth = Without(Shared(a.labels, b.labels), result_);

    Value product = patch_.Typed(dtype(), batch.empty() ? "MatMul" : "BatchMatMulV2",
                                 {Arrange(a, {batch, rows, depth}, true), Arrange(b, {batch, depth, columns}, true)});
    const std::string labels = batch + rows + columns;
    if (rows.size() != 1 || columns.size() != 1) product = sizes_.Reshape(dtype(), product, ResultSizes(labels));
    return AddTranspose(patch_, dtype(), product, AxesOf(result_, labels));
  }

 private:
  DType dtype() const { return operands_[0].value.dtype(); }

  // Between two activations, the order is the one that spares the result a transpose.
  bool ShouldSwap() const {
    const bool first_is_constant = IsConstantWeights(operands_[0].value);
    if (first_is_constant != IsConstantWeights(operands_[1].value)) return first_is_constant;
    return !result_.empty() && !Has(operands_[1].labels, result_.back());
  }

  Size SizeOf(const Term& operand, char label) {
    return sizes_.Dim(operand.value, static_cast<int>(operand.labels.find(label)));
  }

  std::vector<Size> ResultSizes(const std::string& labels) {
    std::vector<Size> dims;
    for (const char label : labels) {
      const bool in_first = Has(operands_[0].labels, label);
      dims.push_back(SizeOf(operands_[in_first ? 0 : 1], label));
      const bool broadcasts = in_first && Has(operands_[1].labels, label) && absl::StrContains(kEllipsisLabels, label);
      if (broadcasts) dims.back() = sizes_.Max(dims.back(), SizeOf(operands_[1], label));
    }
    return dims;
  }

  // Orders the axes as in `groups`, summing those that are in none. `merge` makes one axis of each group but the first.
  Value Arrange(const Term& operand, const std::vector<std::string>& groups, bool merge) {
    std::string wanted;
    for (const std::string& group : groups) wanted += group;
    Value x = operand.value;
    if (const std::string summed = Without(operand.labels, wanted); !summed.empty()) {
      x = patch_.Typed(dtype(), "Sum", {x, patch_.Indices("axes", AxesOf(summed, operand.labels))});
    }
    x = AddTranspose(patch_, dtype(), x, AxesOf(wanted, Shared(operand.labels, wanted)));
    if (!merge || (groups[1].size() == 1 && groups[2].size() == 1)) return x;

    std::vector<Size> dims;
    for (const char label : groups[0]) dims.push_back(SizeOf(operand, label));
    for (const std::string& group : {groups[1], groups[2]}) {
      Size& product = dims.emplace_back(1);
      for (const char label : group) product = sizes_.Mul(product, SizeOf(operand, label));
    }
    return sizes_.Reshape(dtype(), x, std::move(dims));
  }

  std::vector<Term> operands_;
  const std::string result_;
  Patch& patch_;
  SizeBuilder sizes_;
};

Outcome ExpandEquation(const Node& node, Patch& patch) {
  if (!node.Is("Einsum")) return Outcome::NoMatch();
  const Outcome unsupported = Outcome::Decline("it takes a diagonal, or has an ellipsis of unknown rank");
  const std::pair<std::string, std::string> sides = absl::StrSplit(node.attr<std::string>("equation"), "->");
  const std::vector<std::string> subscripts = absl::StrSplit(sides.first, ',');
  if (std::ssize(subscripts) != node.num_inputs() || subscripts.size() > 2) return Outcome::NoMatch();
  std::vector<Term> operands;
  std::string all_labels;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const std::optional<std::string> labels = LabelsOf(subscripts[i], node.input(i).shape().rank());
    if (!labels) return unsupported;
    operands.push_back({node.input(i), *labels});
    all_labels += *labels;
  }
  const std::optional<std::string> result = LabelsOf(sides.second, node.output().shape().rank());
  if (!result || !Without(*result, all_labels).empty()) return unsupported;
  return ReplaceWith(patch, node, Contraction(std::move(operands), *result, patch).Stage());
}

}  // namespace

absl::StatusOr<bool> ExpandEinsum(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, ExpandEquation);
}

}  // namespace quantize::simplify
