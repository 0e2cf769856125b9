#include "passes/quantize/batch_norm_moments.h"

#include <cmath>

#include "rewriter/graph/matcher.h"

namespace quantize {
namespace {

struct Parameters {
  const Tensor* gamma = nullptr;
  const Tensor* beta = nullptr;
  const Tensor* variance = nullptr;
  float epsilon = 0;
};

Value BehindCopies(Value value) {
  while (value.node->IsAnyOf({"Identity", "Reshape", "Cast"})) value = value.node->input(0);
  return value;
}

Pattern Frozen(const Tensor** tensor) {
  return m::Any().Where([tensor](Value value) { return (*tensor = BehindCopies(value).constant()) != nullptr; });
}

std::optional<Parameters> MatchBatchNorm(const Node& node) {
  Parameters found;
  if (node.op().starts_with("FusedBatchNorm")) {
    found.epsilon = node.attr<float>("epsilon", 1e-4f);
    const Pattern fused =
        m::Op({node.op()}, {m::Any(), Frozen(&found.gamma), Frozen(&found.beta), m::Any(), Frozen(&found.variance)});
    return !node.attr<bool>("is_training", true) && fused.Matches(node) ? std::optional(found) : std::nullopt;
  }
  if (!node.IsAnyOf({"Add", "AddV2"})) return std::nullopt;
  // x * factor + (beta - mean * factor), where factor = rsqrt(variance + epsilon) [* gamma]
  const Pattern inverse = m::Op({"Rsqrt"}, {m::Add(Frozen(&found.variance), m::Scalar(&found.epsilon))});
  const Pattern bare = inverse.Where([&](Value) { return (found.gamma = nullptr) == nullptr; });
  const Pattern scaled = m::Mul(m::Any(), m::AnyOf({m::Mul(inverse, Frozen(&found.gamma)), bare}));
  const Pattern unfused = m::Add(scaled, m::Op({"Sub"}, {Frozen(&found.beta), m::Any()}));
  return unfused.Matches(node) ? std::optional(found) : std::nullopt;
}

}  // namespace

BatchNormMoments FindBatchNormMoments(const Graph& graph) {
  BatchNormMoments found;
  for (const Node* node : graph.nodes()) {
    const std::optional<Parameters> norm = MatchBatchNorm(*node);
    if (!norm) continue;
    const std::vector<float> variances = norm->variance->ToFloats();
    const std::vector<float> gammas =
        norm->gamma != nullptr ? norm->gamma->ToFloats() : std::vector<float>(variances.size(), 1);
    Moments moments{norm->beta->ToFloats()};
    if (gammas.size() != variances.size() || moments.mean.size() != variances.size()) continue;
    for (size_t i = 0; i < variances.size(); ++i) {
      moments.deviation.push_back(std::abs(gammas[i]) * std::sqrt(variances[i] / (variances[i] + norm->epsilon)));
    }
    found[node->name()] = std::move(moments);
  }
  return found;
}

}  // namespace quantize
