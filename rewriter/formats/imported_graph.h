#pragma once

#include <span>
#include <string>
#include <vector>

#include "rewriter/formats/graph_io.h"

namespace quantize {

// How a file of another runtime says what its eight-bit codes stand for: (code - zero_point) * scale.
struct ImportedGrid {
  // kInt8 or kUint8.
  DType dtype = DType::kInt8;
  // One of each, or one for each channel.
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
};

// Builds the graph that such a file stands for. Quantized tensors are floats that lie on their grid. Nothing is typed
// here: inference later checks each node, so a reader need only check what it computes with itself.
class ImportedGraph {
 public:
  // Later nodes are named below this.
  void SetScope(absl::string_view name);

  Value AddInput(absl::string_view name, const TensorType& type);
  // Outputs keep the order in which they are added.
  void AddOutput(absl::string_view name, Value value);

  Value Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  // Sets the attribute T, which the passes go by.
  Value Typed(DType dtype, absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Float(absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Const(Tensor value);
  // An int32 vector.
  Value Indices(const Ints& values);

  // Rounds an activation to a grid of one scale.
  absl::StatusOr<Value> Round(Value x, const ImportedGrid& grid);
  // FakeQuant(Const) with the values that `codes` stand for. Several scales run along the last axis.
  absl::StatusOr<Value> Weights(const Tensor& codes, const ImportedGrid& grid);

  // The graph has its inputs and outputs set, and marked as in a GraphDef of ours.
  absl::StatusOr<MetaGraph> Finish(Container container) &&;

 private:
  Graph graph_;
  std::string scope_;
  std::vector<const Node*> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace quantize
