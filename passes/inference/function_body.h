#pragma once

#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize::inference {

// A library function with its edges resolved, ready to be copied into a graph any number of times.
class FunctionBody {
 public:
  struct Instance {
    std::vector<const Node*> nodes;
    std::vector<Value> results;
  };

  // `library` must outlive the result.
  static absl::StatusOr<FunctionBody> Resolve(const Function& function, const Graph& library);

  const Function& function() const { return *function_; }
  // Whether result `index` is argument `index`, unchanged.
  bool PassesThrough(int index) const;
  // `entry`, if not null, becomes a control input of the nodes that read no other node of the body.
  Instance CopyInto(Graph& graph, const std::string& prefix, const std::vector<Value>& arguments,
                    const Node* entry) const;

 private:
  // A port of a node of the body; or, if `node` is negative, the argument numbered `port`.
  struct Source {
    int node;
    int port;
  };
  struct Edges {
    std::vector<Source> inputs;
    std::vector<int> controls;
  };
  class Resolver;

  const Function* function_ = nullptr;
  std::vector<Edges> edges_;
  std::vector<Source> results_;
};

}  // namespace quantize::inference
