#pragma once

#include <string>
#include <vector>

#include "rewriter/formats/model.h"

namespace quantize::qat {

// A variable that the rewrite adds.
struct NewVariable {
  const Node* node;
  Tensor value;
  // It is of this variable's kind, on its device, and initialized and saved along with it. May be null.
  const Node* neighbour;
  VariableInfo info;
};

NewVariable AddVariable(Graph& graph, const std::string& name, Tensor value, const Node* neighbour);

// Extends the savers of the whole model; one that restores only a part of it warm-starts from other checkpoints.
void AddToSavers(Model& model, const std::vector<NewVariable>& variables);

// The collections and saver that the graph of a GraphDef file implies. `layers` are those of its forward pass.
MetaInfo DescribeTrainingGraph(const Graph& graph, const std::vector<const Node*>& layers);

}  // namespace quantize::qat
