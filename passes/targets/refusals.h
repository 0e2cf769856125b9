#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/quantize/target.h"
#include "rewriter/graph/node.h"
#include "rewriter/graph/status.h"

namespace quantize {

// The nodes that a target cannot express, gathered so that one error names them all.
class Refusals {
 public:
  // The reason reads on from the node, as in "its axis is not constant".
  void Add(const Node& node, absl::string_view reason);
  // For an op that the target lacks altogether.
  void AddUnknownOp(const Node& node);
  // For a loop or conditional that could not be unrolled at this node.
  void AddControlFlow(const std::string& node, const std::string& reason);

  // OK if there is none. Nodes of one op and reason share a line.
  absl::Status ToStatus(Target target) const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> names_;
};

}  // namespace quantize
