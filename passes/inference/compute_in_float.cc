// Every half, bfloat16 or double tensor of a model whose layers have that type becomes float. An input keeps its type
// and is followed by a Cast.
#include <set>

#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"

namespace quantize::inference {
namespace {

std::set<DType> OtherFloatTypesOfLayers(const Graph& graph) {
  std::set<DType> dtypes;
  for (const Node* layer : NodesWhere(graph, IsLayerOp)) {
    for (const absl::string_view attr : {"T", "Ta", "Tb"}) {
      if (const DType dtype = layer->attr<DType>(attr); IsFloating(dtype) && dtype != DType::kFloat)
        dtypes.insert(dtype);
    }
  }
  return dtypes;
}

void RetypeAttrs(Graph& graph, const Node& node, DType from) {
  for (const auto& [name, attr] : Attrs(node.attrs())) {
    if (const DType* dtype = std::get_if<DType>(&attr); dtype != nullptr && *dtype == from) {
      graph.SetAttr(node, name, DType::kFloat);
    } else if (const Tensor* tensor = std::get_if<Tensor>(&attr); tensor != nullptr && tensor->dtype() == from) {
      graph.SetAttr(node, name, tensor->CastTo(DType::kFloat));
    } else if (const auto* list = std::get_if<std::vector<DType>>(&attr)) {
      std::vector<DType> dtypes = *list;
      std::replace(dtypes.begin(), dtypes.end(), from, DType::kFloat);
      graph.SetAttr(node, name, std::move(dtypes));
    }
  }
}

void Retype(Graph& graph, DType from) {
  for (const Node* node : graph.nodes()) {
    if (!IsPlaceholder(*node)) {
      RetypeAttrs(graph, *node, from);
      const bool is_idle_cast = node->Is("Cast") && node->attr<DType>("SrcT") == node->attr<DType>("DstT");
      if (is_idle_cast && node->num_inputs() == 1)
        MakeIdentity(graph, *node, node->input(0), node->attr<DType>("DstT"));
    } else if (node->attr<DType>("dtype") == from) {
      const Value cast = AddCast(graph, node->name() + "/float", node->output(), from, DType::kFloat);
      graph.ReplaceUses(node->output(), cast);
      graph.SetInput(*cast.node, 0, node->output());
    }
  }
}

}  // namespace

bool ComputeInFloat(Graph& graph, Notes& notes) {
  bool changed = false;
  for (const DType dtype : OtherFloatTypesOfLayers(graph)) {
    // These read or write the bytes of the type.
    const auto needs_type = [&](const Node& node) {
      return node.IsAnyOf({"Bitcast", "DecodeRaw"}) &&
             (node.attr<DType>("T") == dtype || node.attr<DType>("type") == dtype ||
              node.attr<DType>("out_type") == dtype);
    };
    if (!NodesWhere(graph, needs_type).empty()) continue;
    Retype(graph, dtype);
    notes.push_back(absl::StrFormat("The model computed in %s; it now computes in float.", ToString(dtype)));
    changed = true;
  }
  if (changed) {
    for (const Node* node : graph.nodes()) graph.SetOutputTypes(*node, {});
  }
  return changed;
}

}  // namespace quantize::inference
