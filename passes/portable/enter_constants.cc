// Op(x in a loop, Const)  =>  Op(x, Enter(Const))
//
// Our executors take a value that depends on constants alone to be available in every loop; TensorFlow wants all inputs
// of a node in one frame. Such a value passes one constant Enter for each loop around its reader.

#include <map>
#include <ranges>

#include "passes/portable/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/scopes.h"

namespace quantize::portable {
namespace {

using simplify::Frame;

class Entrances {
 public:
  explicit Entrances(Graph& graph) : graph_(graph) {}

  Value Into(const Frame* innermost, Value value) {
    std::vector<const Frame*> frames;
    for (const Frame* frame = innermost; frame != nullptr; frame = frame->parent) frames.push_back(frame);
    for (const auto* frame : std::views::reverse(frames)) {
      Value& entered = entered_[{value.node, value.port, frame}];
      if (!entered) entered = AddEnter(*frame->enter, value);
      value = entered;
    }
    return value;
  }

 private:
  Value AddEnter(const Node& sibling, Value value) {
    const Attrs attrs = {{"T", value.dtype()},
                         {"frame_name", sibling.attr<std::string>("frame_name")},
                         {"is_constant", true},
                         {"parallel_iterations", sibling.attr<int64_t>("parallel_iterations", 10)}};
    const Node& enter = graph_.Add({value.node->name() + "/Enter", "Enter", attrs}, {value});
    graph_.SetOutputTypes(enter, {value.type()});
    return enter.output();
  }

  Graph& graph_;
  std::map<std::tuple<const Node*, int, const Frame*>, Value> entered_;
};

}  // namespace

absl::StatusOr<bool> EnterConstants(Graph& graph, PassContext& /*context*/) {
  const simplify::Scopes scopes(graph);
  Entrances entrances(graph);
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    const Frame* frame = simplify::IsEnter(*node) ? scopes.Of(*node).frame->parent : scopes.OfInputs(*node).frame;
    if (frame == nullptr) continue;
    for (int index = 0; index < node->num_inputs(); ++index) {
      if (scopes.Of(*node->input(index).node).frame != nullptr) continue;
      graph.SetInput(*node, index, entrances.Into(frame, node->input(index)));
      changed = true;
    }
    for (const Node* control : std::vector(node->control_inputs())) {
      if (scopes.Of(*control).frame != nullptr) continue;
      graph.RemoveControlEdge(*control, *node);
      changed = true;
    }
  }
  return changed;
}

}  // namespace quantize::portable
