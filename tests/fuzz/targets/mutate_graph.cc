#include "tests/fuzz/targets/mutate_graph.h"

#include <map>

#include "rewriter/formats/graph_io.h"
#include "tests/fuzz/targets/targets.h"
#include "tests/support/spoiler.h"

namespace quantize {
namespace {

// One node of each op in the seeds.
std::vector<NodeInfo> CollectOps() {
  std::map<std::string, NodeInfo> by_op;
  for (const std::string& seed : GraphSeeds()) {
    const Graph graph = ParseGraph(seed).value();
    for (const Node* node : graph.nodes()) by_op.emplace(node->op(), node->info());
  }
  std::vector<NodeInfo> infos;
  for (const auto& entry : by_op) infos.push_back(entry.second);
  return infos;
}

void MutateNode(Graph& graph, Spoiler& spoiler) {
  static const std::vector<NodeInfo> kOps = CollectOps();
  const std::vector<const Node*> nodes = graph.nodes();
  const Node& node = *nodes[spoiler.Below(nodes.size())];
  const Node& other = *nodes[spoiler.Below(nodes.size())];
  const NodeInfo& op = kOps[spoiler.Below(kOps.size())];
  const Value value = other.output(spoiler.Below(8) == 0 ? static_cast<int>(spoiler.Below(4)) : 0);
  std::vector<Value> inputs = node.inputs();
  switch (spoiler.Below(12)) {
    case 0:
      return graph.Redefine(node, op.op, op.attrs, inputs);
    case 1:
      inputs.resize(spoiler.Below(inputs.size() + 2), value);
      return graph.SetInputs(node, inputs);
    case 2:
      return graph.AddControlEdge(other, node);
    case 3:
      graph.Add(op, std::vector<Value>(spoiler.Below(3) + 1, value));
      return;
    case 4:
    case 5:
      if (!inputs.empty()) graph.SetInput(node, static_cast<int>(spoiler.Below(inputs.size())), value);
      return;
    default:
      if (node.attrs().empty()) return;
      auto [name, attr] = *std::next(node.attrs().begin(), spoiler.Below(node.attrs().size()));
      if (spoiler.Below(8) == 0) return graph.EraseAttr(node, name);
      spoiler.SpoilAttr(attr);
      return graph.SetAttr(node, name, attr);
  }
}

}  // namespace

std::optional<std::string> MutateGraph(absl::string_view bytes, uint32_t seed) {
  try {
    absl::StatusOr<Graph> graph = ParseGraph(bytes);
    if (!graph.ok() || graph->size() == 0) return std::nullopt;
    Spoiler spoiler({Tensor::Scalar(0.0F), Tensor::Scalar<int32_t>(-1), Tensor::Vector<int64_t>({1, 0}),
                     Tensor::Scalar(true), Tensor::Scalar<std::string>("a"), Tensor(DType::kFloat, {0})},
                    seed);
    MutateNode(*graph, spoiler);
    return SerializeGraph(*graph).value();
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

}  // namespace quantize
