#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "rewriter/graph/graph.h"
#include "rewriter/graph/patch.h"

namespace quantize {

// Why a pass left a node that it recognized as it was.
struct Remark {
  std::string pass;
  std::string node;
  std::string reason;
};

struct PassContext {
  // Set by RunPasses.
  std::string current_pass;
  std::vector<Remark> declined;
};

// Takes a verified graph with inferred types and outputs, and returns whether it changed it.
using PassFunction = absl::StatusOr<bool> (*)(Graph& graph, PassContext& context);

struct Pass {
  absl::string_view name;
  absl::string_view summary;
  PassFunction run;
};

// What a rule made of a node.
struct Outcome {
  static Outcome NoMatch() { return {}; }
  static Outcome Rewritten() { return {.rewritten = true}; }
  static Outcome Decline(std::string reason) { return {.reason = std::move(reason)}; }

  bool rewritten = false;
  std::string reason;
};

// Decides on a const graph and stages its edits in a patch that is anchored at the node.
using Rule = absl::FunctionRef<Outcome(const Node& node, Patch& patch)>;

// Offers each node to the rule once, producers first, and applies the patch of each rewrite at once.
absl::StatusOr<bool> ApplyRule(Graph& graph, PassContext& context, Rule rule);

// Applies a patch and infers the types of its nodes.
absl::Status ApplyPatch(Graph& graph, Patch patch);

// Runs each pass once. After a change the graph is verified and its types are inferred again; a failure names the pass.
absl::StatusOr<bool> RunPasses(std::span<const Pass> passes, Graph& graph, PassContext& context);

// Repeats RunPasses until nothing changes. Only the last round's remarks are kept.
absl::StatusOr<bool> RunPassesToFixpoint(std::span<const Pass> passes, Graph& graph, PassContext& context);

}  // namespace quantize
