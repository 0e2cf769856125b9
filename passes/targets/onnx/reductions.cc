// Ops that combine the elements along some axes.

#include "passes/targets/onnx/translation.h"
#include "rewriter/ops/ops.h"

namespace quantize::onnx {
namespace {

Name ReduceAlong(Translation& out, const std::string& op, const Name& x, const Ints& positions, bool keeps) {
  Attrs attrs = {{"keepdims", int64_t{keeps}}};
  if (op == "ReduceSum") return out.Add(op, {x, out.Indices(positions)}, std::move(attrs));
  attrs["axes"] = positions;
  return out.Add(op, {x}, std::move(attrs));
}

absl::Status TranslateReduction(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  ASSIGN_OR_RETURN(const Ints axes, ConstantAxes(node, 1, x.rank()));
  const bool keeps = node.attr<bool>("keep_dims");
  if (axes.empty())
    return out.Set(node.output(), node.Is("EuclideanNorm") ? Held{out.Add("Abs", {x.name}), x.order} : x);

  if (node.Is("Mean") && node.output().dtype() == DType::kFloat && x.rank() == 4 && x.Positions(axes) == Ints{2, 3}) {
    const Held pooled{GlobalAverage(out, node, x), x.order};
    return out.Set(node.output(), keeps ? pooled : out.Squeezed(pooled, axes));
  }
  const std::string op = node.Is("Any")             ? "ReduceMax"
                         : node.Is("All")           ? "ReduceMin"
                         : node.Is("EuclideanNorm") ? "ReduceL2"
                                                    : "Reduce" + node.op();
  const DType dtype = node.output().dtype();
  const bool widens = !IsFloating(dtype) && SizeOf(dtype) < 4;
  const Name result = ReduceAlong(out, op, widens ? out.Cast(x.name, DType::kInt32) : x.name, x.Positions(axes), keeps);
  return out.Set(node.output(), {widens ? out.Cast(result, dtype) : result, keeps ? x.order : x.OrderWithout(axes)});
}

absl::Status TranslateArgBest(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  ASSIGN_OR_RETURN(const int64_t axis, ConstantAxis(node, 1, x.rank()));
  const Name best = out.Add(node.op(), {x.name}, {{"axis", x.Position(axis)}, {"keepdims", int64_t{0}}});
  const DType dtype = node.output().dtype();
  return out.Set(node.output(), {dtype == DType::kInt64 ? best : out.Cast(best, dtype), x.OrderWithout({axis})});
}

absl::Status TranslateCumsum(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  ASSIGN_OR_RETURN(const int64_t axis, ConstantAxis(node, 1, x.rank()));
  const Attrs attrs = {{"exclusive", int64_t{node.attr<bool>("exclusive")}},
                       {"reverse", int64_t{node.attr<bool>("reverse")}}};
  return out.Set(node.output(),
                 {out.Add("CumSum", {x.name, out.Const(Tensor::Scalar(x.Position(axis)))}, attrs), x.order});
}

absl::Status TranslateSoftmax(Translation& out, const Node& node) {
  return out.Set(node.output(), out.Add(node.op(), {out.Plain(node.input(0))}, {{"axis", int64_t{-1}}}));
}

absl::Status TranslateTopK(Translation& out, const Node& node) {
  const Name count = node.Is("TopK") ? out.Indices({node.attr<int64_t>("k")}) : out.FlatInt64(node.input(1));
  const Names best = out.AddWithOutputs(2, "TopK", {out.Plain(node.input(0)), count});
  RETURN_IF_ERROR(out.Set(node.output(0), best[0]));
  return out.Set(node.output(1), out.Cast(best[1], node.output(1).dtype()));
}

// One that simplification leaves has statistics that are computed at run time. It is how Keras spells layer norm.
absl::Status TranslateBatchNorm(Translation& out, const Node& node) {
  for (int port = 1; port < std::ssize(node.output_types()); ++port) {
    if (!node.output(port).readers().empty() || node.output(port).is_graph_output()) {
      return Unsupported("its statistics are read");
    }
  }
  const Held x = out.Get(node.input(0));
  const int64_t channels = x.Position(node.attr<std::string>("data_format").starts_with("NC") ? 1 : -1);
  Ints others = PlainOrder(x.rank());
  others.erase(others.begin() + channels);
  const auto vector = [&](int index) { return out.Unsqueeze(out.Plain(node.input(index)), others); };
  const auto average = [&](const Name& y) { return ReduceAlong(out, "ReduceMean", y, others, true); };
  const bool measures = node.attr<bool>("is_training", true);
  const Name centered = out.Add("Sub", {x.name, measures ? average(x.name) : vector(3)});
  const Name variance = measures ? average(out.Add("Mul", {centered, centered})) : vector(4);
  const Name deviation = out.Add("Sqrt", {out.Add("Add", {variance, out.Scalar(node.attr<float>("epsilon", 1e-4f))})});
  const Name scaled = out.Add("Mul", {centered, out.Add("Div", {vector(1), deviation})});
  return out.Set(node.output(), {out.Add("Add", {scaled, vector(2)}), x.order});
}

// ONNX divides alpha by the size of the window.
absl::Status TranslateLrn(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0), ChannelsFirst(4));
  const int64_t size = 2 * node.attr<int64_t>("depth_radius", 5) + 1;
  const Attrs attrs = {{"size", size},
                       {"alpha", node.attr<float>("alpha", 1) * static_cast<float>(size)},
                       {"beta", node.attr<float>("beta", 0.5f)},
                       {"bias", node.attr<float>("bias", 1)}};
  return out.Set(node.output(), {out.Add("LRN", {x.name}, attrs), x.order});
}

}  // namespace

Name GlobalAverage(Translation& out, const Node& node, const Held& x) {
  const Node* reader = node.output().sole_reader();
  while (reader != nullptr && TraitsOf(*reader).role != QuantRole::kFakeQuant &&
         TraitsOf(*reader).role != QuantRole::kLayer) {
    reader = reader->output().sole_reader();
  }
  if (x.grid && reader != nullptr && TraitsOf(*reader).role == QuantRole::kFakeQuant) {
    // ONNX Runtime's kernel fails unless the ratio over the number of pixels, fewer than 2^24, is from 2^-32 to 256.
    const double ratio = x.grid->scale / GridsOf(*reader).value_or(std::vector{*x.grid})[0].scale;
    if (!(ratio >= 0x1p-8 && ratio < 0x1p8)) return ReduceAlong(out, "ReduceMean", x.name, {2, 3}, /*keeps=*/true);
  }
  return out.Add("GlobalAveragePool", {x.name});
}

std::vector<OpRule> ReductionRules() {
  using enum Takes;
  return {
      {"Mean Sum Prod Max Min Any All EuclideanNorm", kAny, TranslateReduction},
      {"ArgMax ArgMin", kNumber, TranslateArgBest},
      {"Cumsum", kNumber, TranslateCumsum},
      {"Softmax LogSoftmax", kFloat, TranslateSoftmax},
      {"TopK TopKV2", kNumber, TranslateTopK},
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", kFloat, TranslateBatchNorm},
      {"LRN", kFloat, TranslateLrn},
  };
}

}  // namespace quantize::onnx
