#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewriter/graph/node.h"

namespace quantize {

// A node as a file spells it, with its inputs by name: "a", "a:1", "^a", or in a function "a:output:0".
struct NodeSpec {
  NodeInfo info;
  std::vector<std::string> inputs;
};

// A library function. It is only ever read, to be inlined, and is written back from `serialized`.
struct Function {
  struct Argument {
    std::string name;
    DType dtype = DType::kUnknown;
  };

  std::string name;
  std::vector<Argument> arguments;
  std::vector<Argument> results;
  std::vector<NodeSpec> nodes;
  // The tensor in the body that each result names.
  std::map<std::string, std::string> returned;
  // The nodes that a call runs for their side effects.
  std::vector<std::string> control_returned;
  Attrs attrs;
  std::string serialized;
};

}  // namespace quantize
