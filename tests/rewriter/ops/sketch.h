#pragma once

#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// Writes a small graph node by node, with inputs by name, so that a loop can name a node that comes later.
class Sketch {
 public:
  Sketch& Op(std::string name, std::string op, std::vector<std::string> inputs = {}, Attrs attrs = {}) {
    specs_.push_back({{std::move(name), std::move(op), std::move(attrs)}, std::move(inputs)});
    return *this;
  }
  Sketch& Const(std::string name, Tensor value, std::vector<std::string> controls = {}) {
    return Op(std::move(name), "Const", std::move(controls), ConstAttrs(std::move(value)));
  }
  Sketch& Ints(std::string name, const std::vector<int32_t>& values) {
    return Const(std::move(name), Tensor::Vector(values));
  }
  Sketch& Input(std::string name, DType dtype, Shape shape) {
    return Op(std::move(name), "Placeholder", {}, {{"dtype", dtype}, {"shape", std::move(shape)}});
  }
  // The nodes that carry `name` around a loop whose LoopCond is "<frame>/go": "name" inside the condition,
  // "name/switch:1" inside the body, and "name/exit" after it.
  Sketch& Carry(const std::string& name, const std::string& frame, const std::string& first, const std::string& next) {
    Op(name + "/enter", "Enter", {first}, {{"frame_name", frame}});
    Op(name, "Merge", {name + "/enter", name + "/next"});
    Op(name + "/switch", "Switch", {name, frame + "/go"});
    Op(name + "/next", "NextIteration", {next});
    return Op(name + "/exit", "Exit", {name + "/switch"});
  }

  Graph Build() const {
    Graph graph = Graph::FromSpecs(specs_).value();
    graph.header().producer = 38;
    return graph;
  }

 private:
  std::vector<NodeSpec> specs_;
};

}  // namespace quantize
