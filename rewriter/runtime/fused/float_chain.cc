#include "rewriter/runtime/fused/float_chain.h"

#include <algorithm>
#include <cmath>

#include "quant_kernels/float_chain.h"

namespace quantize::fused {
namespace {

using kernels::FloatOp;

constexpr size_t kLongestChain = 12;

// The running value as matrices over whose rows the operand repeats; nothing if it broadcasts in any other way.
std::optional<kernels::Matrices> RepeatedRows(const Dims& dims, const Dims& operand) {
  if (operand.size() > dims.size()) return std::nullopt;
  kernels::Matrices shape;
  const size_t missing = dims.size() - operand.size();
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t own = i < missing ? 1 : operand[i - missing];
    if (own == dims[i]) {
      (shape.rows == 1 ? shape.groups : shape.columns) *= own;
    } else if (own == 1 && shape.columns == 1) {
      shape.rows *= dims[i];
    } else {
      return std::nullopt;
    }
  }
  return shape.rows == 1 ? kernels::Matrices{1, 1, shape.groups} : shape;
}

// Whether `operand` looks as if it will repeat over `value`, each unknown axis being taken as 2.
bool SeemsToRepeat(Value value, Value operand) {
  if (operand.shape().rank() == 0) return true;
  if (!value.shape().has_rank() || !operand.shape().has_rank()) return false;
  Dims dims[2] = {value.shape().dims(), operand.shape().dims()};
  for (Dims& own : dims) {
    std::replace(own.begin(), own.end(), kUnknownDim, int64_t{2});
    if (NumElements(own) <= 0) return false;
  }
  return RepeatedRows(dims[0], dims[1]).has_value();
}

class FloatChain final : public Step {
 public:
  FloatChain() { inputs.resize(1); }
  std::string kind() const override { return "float arithmetic"; }

  // Puts the node that computes the first input in front, if it is elementwise arithmetic.
  bool Extend(const GraphReader& reader) {
    if (spreads_) return false;
    if (const Node* relu = reader.Op(inputs[0], {"Relu", "Relu6"})) {
      if (relu->Is("Relu6")) links_.insert(links_.begin(), {FloatOp::kAtMost, 0, 6});
      links_.insert(links_.begin(), {FloatOp::kAtLeast, 0, 0});
      inputs[0] = relu->input(0);
      return true;
    }
    const std::optional<WithConstant> bounded = reader.SplitConstant(reader.Op(inputs[0], {"Maximum", "Minimum"}));
    if (bounded && bounded->constant->rank() == 0 && !std::isnan(bounded->constant->floats()[0])) {
      const FloatOp op = inputs[0].node->Is("Maximum") ? FloatOp::kAtLeast : FloatOp::kAtMost;
      links_.insert(links_.begin(), {op, 0, bounded->constant->floats()[0]});
      inputs[0] = bounded->operand;
      return true;
    }
    const Node* node = reader.Op(inputs[0], {"Add", "AddV2", "BiasAdd", "Mul", "Sub", "RealDiv", "SquaredDifference"});
    if (node == nullptr || node->attr<std::string>("data_format", "NHWC") != "NHWC") return false;
    Value x = node->input(0), operand = node->input(1);
    const bool commutes = node->IsAnyOf({"Add", "AddV2", "Mul", "SquaredDifference"});
    if (commutes && SeemsToRepeat(operand, x) && (!SeemsToRepeat(x, operand) || !reader.IsPrivate(x)))
      std::swap(x, operand);
    if (!SeemsToRepeat(x, operand)) {
      if (!SeemsToRepeat(inputs[0], x) || !SeemsToRepeat(inputs[0], operand)) return false;
      spreads_ = true;
    }
    const FloatOp op = node->Is("Mul")                 ? FloatOp::kMultiply
                       : node->Is("Sub")               ? FloatOp::kSubtract
                       : node->Is("RealDiv")           ? FloatOp::kDivide
                       : node->Is("SquaredDifference") ? FloatOp::kSquaredDifference
                                                       : FloatOp::kAdd;
    links_.insert(links_.begin(), {op, static_cast<int>(inputs.size())});
    inputs.push_back(operand);
    inputs[0] = x;
    return true;
  }
  size_t length() const { return links_.size(); }

  std::optional<Dims> Infer(Views in) const override {
    const std::optional<Dims> dims = spreads_ ? BroadcastDims(in[0]->dims, in.back()->dims) : in[0]->dims;
    const auto repeats = [&](const View* operand) { return RepeatedRows(*dims, operand->dims).has_value(); };
    return dims && std::all_of(in.begin(), in.end(), repeats) ? dims : std::nullopt;
  }
  bool IsPerSample(Views in) const override { return BroadcastsWithinSamples(in); }
  void Run(kernels::Context& context, Views in, const View& out) const override {
    std::vector<kernels::FloatLink> links;
    if (spreads_) links.push_back({FloatOp::kReplace, in[0]->floats(), *RepeatedRows(out.dims, in[0]->dims)});
    for (const Link& link : links_) {
      if (link.input == 0) {
        links.push_back({link.op, &link.bound, {1, out.size(), 1}});
      } else {
        links.push_back({link.op, in[link.input]->floats(), *RepeatedRows(out.dims, in[link.input]->dims)});
      }
    }
    kernels::RunFloatChain(context, spreads_ ? out.floats() : in[0]->floats(), out.size(), links, out.floats());
  }

 private:
  struct Link {
    FloatOp op;
    // The operand's index among the inputs, or 0 for `bound`.
    int input;
    float bound = 0;
  };

  std::vector<Link> links_;
  // The first link broadcasts both ways, as an outer product does.
  bool spreads_ = false;
};

}  // namespace

StepPtr MatchFloatChain(const GraphReader& reader, Value value, absl::FunctionRef<bool(Value)> has_recipe) {
  auto chain = std::make_unique<FloatChain>();
  chain->inputs[0] = value;
  while (chain->Extend(reader)) {
    const Value start = chain->inputs[0];
    if (chain->length() >= kLongestChain || !reader.IsPrivate(start) || reader.Constant(start) != nullptr ||
        has_recipe(start))
      break;
  }
  return chain->length() > 0 ? std::move(chain) : nullptr;
}

}  // namespace quantize::fused
