// The graph is tried with another batch size, and the shapes that it spells out as constants are made to follow their
// data. The axis is freed only if every tensor then grows along its first axis and no other: an op that mixes samples,
// or a constant with a row for each, shows up as one that does not.
#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"
#include "rewriter/ops/ops.h"

namespace quantize::inference {
namespace {

// Empty unless all are known.
Ints KnownElements(Value value) {
  if (const Tensor* constant = SkipIdentities(value).constant()) return constant->ToInts();
  Ints elements;
  for (const std::optional<int64_t>& element : value.type().elements) {
    if (!element) return {};
    elements.push_back(*element);
  }
  return elements;
}

void SetBatch(Graph& graph, const std::vector<const Node*>& inputs, int64_t batch) {
  for (const Node* input : inputs) {
    Dims dims = input->attr<Shape>("shape").dims();
    dims[0] = batch;
    graph.SetAttr(*input, "shape", Shape(dims));
  }
}

class Trial {
 public:
  Trial(const Graph& original, int64_t batch) : original_(original), graph_(original.Clone()), batch_(batch) {
    for (const Node* input : graph_.inputs()) {
      if (input->attr<Shape>("shape").dim(0) == batch) inputs_.push_back(input);
    }
  }

  std::optional<Graph> Run() && {
    SetBatch(graph_, inputs_, batch_ + 1);
    const NodeSet batched = ValueDescendants(graph_, inputs_);
    for (const Node* node : TopologicalOrder(graph_)) {
      const Node& before = *original_.Find(node->name());
      if (batched[*node]) Unpin(*node, before);
      if (!InferNodeTypes(graph_, *node).ok() || (batched[*node] && !KeepsSamplesApart(*node, before)))
        return std::nullopt;
    }
    SetBatch(graph_, inputs_, kUnknownDim);
    Prune(graph_);
    return InferTypes(graph_).ok() ? std::optional(std::move(graph_)) : std::nullopt;
  }

 private:
  Value Typed(Value value) {
    InferNodeTypes(graph_, *value.node).IgnoreError();
    return value;
  }

  // `dims`, with the first one taken from `data` at run time.
  Value ShapeWithBatchOf(const std::string& name, Value data, const Ints& dims) {
    const auto indices = [&](const char* leaf, const Ints& values) {
      return Typed(AddIndices(graph_, name + leaf, values));
    };
    const Value shape =
        Typed(AddOp(graph_, name + "/data_shape", "Shape", {data}, {{"T", data.dtype()}, {"out_type", DType::kInt32}}));
    const Value batch =
        Typed(AddOp(graph_, name + "/batch", "Slice", {shape, indices("/begin", {0}), indices("/size", {1})},
                    {{"T", DType::kInt32}, {"Index", DType::kInt32}}));
    const Value axis = Typed(graph_.AddConst(name + "/axis", Tensor::Scalar<int32_t>(0)).output());
    return Typed(AddOp(graph_, name + "/shape", "ConcatV2",
                       {batch, indices("/sample_shape", Ints(dims.begin() + 1, dims.end())), axis},
                       {{"T", DType::kInt32}, {"N", int64_t{2}}, {"Tidx", DType::kInt32}}));
  }

  void Unpin(const Node& node, const Node& before) {
    if (node.Is("Squeeze") && node.attr<Ints>("squeeze_dims").empty()) return SpellOutSqueeze(node, before);
    const bool is_reshape = node.Is("Reshape");
    if (!is_reshape && !(node.Is("Conv2DBackpropInput") && node.num_inputs() == 3)) return;
    const int shape_index = is_reshape ? 1 : 0;
    const Ints dims = KnownElements(node.input(shape_index));
    if (dims.empty() || dims[0] < 0 || dims != KnownElements(before.input(shape_index))) return;
    if (is_reshape && before.output().shape().is_static()) {
      Ints free = before.output().shape().dims();
      free[0] = -1;
      graph_.SetInput(node, 1, Typed(AddIndices(graph_, node.name() + "/shape", free)));
    } else if (dims[0] == batch_) {
      graph_.SetInput(node, shape_index, ShapeWithBatchOf(node.name(), node.input(is_reshape ? 0 : 2), dims));
    } else {
      return;
    }
    if (is_reshape) graph_.SetAttr(node, "Tshape", DType::kInt32);
  }

  // Left to itself, Squeeze would also drop a batch of one.
  void SpellOutSqueeze(const Node& node, const Node& before) {
    const Shape& shape = before.input(0).shape();
    Ints axes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape.dim(axis) == 1) axes.push_back(axis);
    }
    if (!shape.is_static()) return;
    if (axes.empty()) return MakeIdentity(graph_, node, node.input(0), node.attr<DType>("T"));
    graph_.SetAttr(node, "squeeze_dims", axes);
  }

  bool KeepsSamplesApart(const Node& node, const Node& before) const {
    const bool regroups = node.IsAnyOf({"Reshape", "SpaceToBatchND", "BatchToSpaceND"}) || node.num_inputs() == 0;
    const int64_t rows = before.output().shape().dim(0);
    const bool keeps_rows = std::any_of(before.inputs().begin(), before.inputs().end(),
                                        [&](Value input) { return input.shape().dim(0) == rows; });
    if (UsesBatchStatistics(node) || TraitsOf(node).control_flow || !(regroups || keeps_rows)) return false;
    for (int port = 0; port < std::max<int>(1, before.output_types().size()); ++port) {
      if (port > 0 && before.output(port).readers().empty() && !before.output(port).is_graph_output()) continue;
      Dims expected = before.output(port).shape().dims();
      if (expected.empty() || expected[0] <= 0 || expected[0] % batch_ != 0) return false;
      expected[0] += expected[0] / batch_;
      if (node.output(port).shape() != Shape(expected)) return false;
    }
    return true;
  }

  const Graph& original_;
  Graph graph_;
  int64_t batch_;
  std::vector<const Node*> inputs_;
};

}  // namespace

bool FreeBatchAxis(Graph& graph, Notes& notes) {
  const auto first = std::find_if(graph.inputs().begin(), graph.inputs().end(),
                                  [](const Node* input) { return input->attr<Shape>("shape").rank() >= 2; });
  const int64_t batch = first == graph.inputs().end() ? kUnknownDim : (*first)->attr<Shape>("shape").dim(0);
  if (batch <= 0 || batch >= std::numeric_limits<int32_t>::max()) return false;
  std::optional<Graph> freed = Trial(graph, batch).Run();
  if (!freed) return false;
  graph = *std::move(freed);
  notes.push_back(absl::StrFormat("The batch size was fixed at %d; it is now free.", batch));
  return true;
}

}  // namespace quantize::inference
