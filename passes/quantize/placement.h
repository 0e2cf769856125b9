#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/quantize/computation.h"
#include "passes/quantize/layer.h"
#include "passes/quantize/target.h"
#include "rewriter/graph/traversal.h"

namespace quantize {

struct PlacementOptions {
  // Nodes that stay in float, by name, with the reason.
  std::map<std::string, std::string> keep_float;
  Target target = Target::kEightbit;
  // Float inputs and outputs get a grid too, so that they can be codes in the file.
  bool rounds_interface = false;
};

// A value that needs an activation quantizer and has no learned one.
struct Site {
  Value value;
  // How the value is computed in integers; of kind kFloat if it is quantized from float.
  Computation producer;
  // The inputs that read the quantized value, if it comes from float; the others keep the exact one. All readers of an
  // integer result read the quantized value.
  std::vector<Use> integer_uses;
  // The index of the site whose range this one takes: its own, or the last of those that share a grid with it.
  int range_owner = 0;

  // It is an input or output that lies on a grid as a whole, whatever computes it.
  bool is_interface = false;

  bool is_from_float() const { return producer.kind == Computation::Kind::kFloat && !is_interface; }
};

struct FloatNode {
  const Node* node;
  std::string reason;
};

// Every layer reads eight-bit data, and what lies between layers is integer where it has an integer form. What comes
// before the first layers or after the last ones stays float: quantizing it would add error and save nothing.
struct Placement {
  // All in the order of execution. Layers with learned weights are included.
  std::vector<Layer> layers;
  std::vector<const Node*> embeddings;
  std::vector<Site> sites;
  // Layers that stay float, and float ops between integer layers.
  std::vector<FloatNode> float_layers;
  std::vector<FloatNode> float_ops;
};

// Decides by data flow alone, on a simplified graph with or without learned FakeQuant nodes.
Placement PlaceQuantizers(const Graph& graph, const PlacementOptions& options = {});

// The integer layers and all that data flows to from them.
NodeSet AfterLayers(const Graph& graph, const Placement& placement);

std::vector<const Node*> Logarithms(const Graph& graph);

// A FakeQuant node on an activation, with a grid of at most 8 bits for the whole tensor.
bool IsActivationQuantizer(const Node& node);

// The activation quantizer that alone reads an input, perhaps after ops that pick or move elements; else null.
const Node* InputQuantizer(Value input);

}  // namespace quantize
