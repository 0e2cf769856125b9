#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/pipeline/report.h"
#include "rewriter/ops/grid.h"

namespace quantize {

// What a report shows as one box: the nodes of the float graph that share one rounding, such as a convolution with its
// bias and clamp.
struct ReportStep {
  // That of the layer, if there is one, since --keep-float takes it; else that of the result.
  std::string name;
  // In the float graph, producers first.
  std::vector<const Node*> nodes;
  Value value;
  // Indices of steps. A later one closes a loop.
  std::vector<int> inputs;

  // In the fake-quant graph: the result before its quantizer, and after it. They are equal if there is none.
  Value unrounded;
  Value result;
  std::optional<Grid> grid;
  // The FakeQuant node of the float graph, if the grid was learned.
  const Node* learned_quantizer = nullptr;
  bool has_rounded_weights = false;

  bool is_layer = false;
  // Nothing for a step that computes no real numbers, such as an input or a Switch.
  std::optional<NodeReport::Precision> precision;
  // Why it is float.
  std::string reason;

  bool adds_error() const { return has_rounded_weights || grid.has_value(); }
};

// The steps that data flows through, producers first. `fake_quant` must have been made from `graph` by
// InsertFakeQuant(), and `summary` must list its layers.
std::vector<ReportStep> FindSteps(const Graph& graph, const Graph& fake_quant, const Report& summary);

// Whether the node of a fake-quant graph is a layer or an embedding with rounded weights; if so, which input they are.
std::optional<int> RoundedWeightsInput(const Node& node);

}  // namespace quantize
