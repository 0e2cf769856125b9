#include "passes/inference/to_inference.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "passes/inference/caveats.h"
#include "passes/inference/data_flow.h"
#include "passes/inference/feeds.h"
#include "passes/inference/find_outputs.h"
#include "passes/inference/requests.h"
#include "passes/inference/scopes.h"
#include "passes/inference/steps.h"
#include "passes/inference/training_aids.h"
#include "passes/inference/weights.h"
#include "rewriter/graph/limits.h"
#include "rewriter/graph/suggestions.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace inference {
namespace {

// Lets an Evaluator use what shape inference knows, such as the rank of an input.
std::optional<Tensor> InferredValue(const Node& node) {
  const TensorType& type = node.output().type();
  if (node.output_types().size() != 1 || type.shape.num_elements() != 1 || type.elements.size() != 1 ||
      !type.elements[0]) {
    return std::nullopt;
  }
  return Tensor::Of<int64_t>(type.shape.dims(), {*type.elements[0]}).CastTo(type.dtype);
}

// Placement and shapes that were recorded for the training graph. Only an unknown op still needs its shapes.
void DropStaleAnnotations(Graph& graph, bool shapes_changed) {
  bool needs_library = false;
  for (const Node* node : graph.nodes()) {
    graph.SetDevice(*node, "");
    for (const char* attr : {"_class", "_gradient_op_type", "_handle_dtypes", "_handle_shapes", kGraphOutputAttr})
      graph.EraseAttr(*node, attr);
    if (shapes_changed || TraitsOf(*node).known) graph.EraseAttr(*node, "_output_shapes");
    for (const auto& [name, attr] : node->attrs()) {
      needs_library |=
          std::holds_alternative<FunctionRef>(attr) || std::holds_alternative<std::vector<FunctionRef>>(attr);
    }
  }
  if (!needs_library) {
    graph.header().functions.clear();
    graph.header().extra_fields.clear();
  }
}

// Before any time or memory goes into the tensors that lead up to it.
absl::Status CheckTensorSizes(const Graph& graph) {
  for (const Node* node : TopologicalOrder(graph)) {
    for (const TensorType& type : node->output_types()) {
      double bytes = static_cast<double>(SizeOf(type.dtype));
      for (const int64_t dim : type.shape.dims()) bytes *= dim == kUnknownDim ? 1 : static_cast<double>(dim);
      if (bytes <= limits::kTensorBytes) continue;
      return InvalidArgument("%s gives %s, beyond the limit of %d GiB for a tensor; check its sizes and --input-shape",
                             node->label(), ToString(type), limits::kTensorBytes >> 30);
    }
  }
  return absl::OkStatus();
}

class Converter {
 public:
  Converter(const Model& model, const InferenceOptions& options, Weights::Kind kind)
      : model_(model), options_(options), kind_(kind), graph_(model.graph.Clone()), feeds_(graph_), pinned_(graph_) {}

  absl::StatusOr<InferenceGraph> Run() && {
    RETURN_IF_ERROR(VerifyGraph(graph_));
    graph_.SetInputs({});
    graph_.SetOutputs({});
    notes_ = model_.notes;
    ASSIGN_OR_RETURN(requests_, Requests::For(model_, options_, notes_));
    std::vector<Value> declared = MarkedOutputs(graph_);
    // A graph that this library wrote is in inference form, and the engine looks for its nodes just as they are.
    const bool is_finished = !declared.empty() && NodesWhere(graph_, IsVariable).empty();
    for (const Node* result : NormalizeEndpoints(graph_)) declared.push_back(result->output());
    const std::vector<const Node*> tips = FindTips(graph_);
    BypassTrainingAids(graph_);
    InlineCalls(graph_, RequestedOutputNodes());
    if (!options_.inputs.empty() || !options_.set_values.empty() || !is_finished) InferTypesWherePossible(graph_);
    RETURN_IF_ERROR(ApplyRequests(declared));
    RETURN_IF_ERROR(is_finished ? ChooseInputs() : LeaveTraining(tips));
    RETURN_IF_ERROR(Finish(is_finished));
    return InferenceGraph{std::move(graph_), std::move(notes_), std::move(inputs_), std::move(outputs_)};
  }

 private:
  // Without those that only inlining brings into the graph.
  std::vector<const Node*> RequestedOutputNodes() const {
    std::vector<const Node*> nodes;
    for (const Endpoint& request : requests_.outputs()) {
      if (const Node* node = graph_.Find(SplitValueName(request.source).first)) nodes.push_back(node);
    }
    return nodes;
  }

  void SetOutputs(const std::vector<Value>& values) {
    std::vector<Output> outputs;
    for (const Value value : values) {
      outputs.push_back({value.name(), value});
      outputs_.push_back({value.name(), value.name()});
    }
    graph_.SetOutputs(std::move(outputs));
  }

  absl::Status ApplyRequests(const std::vector<Value>& declared) {
    std::vector<Output> outputs;
    for (const Endpoint& request : requests_.outputs()) {
      ASSIGN_OR_RETURN(const Value value, At("--outputs", requests_.FindValue(graph_, request.source)));
      const size_t ports = value.node->output_types().size();
      if (value.port >= ports && (value.node->Is("NoOp") || (ports > 0 && TraitsOf(*value.node).known))) {
        return InvalidArgument("--outputs: %s has no output %d", value.node->label(), value.port);
      }
      outputs.push_back({request.name, value});
      outputs_.push_back({request.name, value.name()});
    }
    graph_.SetOutputs(std::move(outputs));
    if (outputs_.empty()) SetOutputs(declared);

    for (const auto& [name, text] : options_.set_values) {
      ASSIGN_OR_RETURN(const Value value, At("--set", requests_.FindValue(graph_, requests_.InputTensor(name))));
      if (IsVariable(*value.node)) ReadVariablesByValue(graph_);
      RETURN_IF_ERROR(At("--set " + name, SetValue(graph_, value, text)));
      pinned_[*value.node] = true;
    }
    return CutRequestedInputs();
  }

  absl::Status CutRequestedInputs() {
    for (const Endpoint& request : requests_.inputs()) {
      ASSIGN_OR_RETURN(const Value value, At("--inputs", requests_.FindValue(graph_, request.source)));
      // A signature may list a training switch among its inputs.
      const bool may_be_switch =
          value.node->Is("PlaceholderWithDefault") && value.shape().rank() <= 0 && options_.inputs.empty();
      if (pinned_[*value.node] || may_be_switch) continue;
      if (!IsPlaceholder(*value.node) && Scopes(graph_).Of(value).in_loop) {
        return InvalidArgument("--inputs: '%s' lies inside a loop; choose a tensor before it", request.source);
      }
      ASSIGN_OR_RETURN(const Node* input, At("--inputs", feeds_.Cut(value, request.name)));
      if (!std::ranges::contains(requested_, input)) requested_.push_back(input);
    }
    if (!options_.inputs.empty()) graph_.SetInputs(requested_);
    return absl::OkStatus();
  }

  absl::Status LeaveTraining(const std::vector<const Node*>& tips) {
    BypassIdentityN(graph_);
    ReadVariablesByValue(graph_);
    DropControlEdges(graph_);
    RETURN_IF_ERROR(feeds_.CutPipelines());
    InferTypesWherePossible(graph_);
    Weights weights(model_, options_, kind_, graph_);

    const std::vector<MovingAverage> averages = FindMovingAverages(graph_);
    const SwitchChoice by_user = SetTrainingSwitches(graph_, pinned_, notes_).by_user;
    UseDefaults(graph_);
    RETURN_IF_ERROR(FoldBranches(graph_, weights.AsSource()).status());
    std::vector<const Node*> norms;
    if (by_user != SwitchChoice::kTraining) {
      norms = UseMovingAverages(graph_, averages);
      if (RemoveDropout(graph_, weights.AsSource(), notes_)) RETURN_IF_ERROR(FoldBranches(graph_).status());
    }
    RETURN_IF_ERROR(KeepForwardPass(tips, averages));
    if (std::any_of(norms.begin(), norms.end(), [](const Node* norm) { return !norm->is_removed(); })) {
      notes_.push_back("BatchNorm was built in training mode; it now uses its moving statistics.");
    }
    ASSIGN_OR_RETURN(frozen_, weights.Freeze(graph_, notes_));
    DropUntrainedQuantizers(graph_, notes_);
    return by_user == SwitchChoice::kNone ? weights.CheckAveragesWereUpdated(graph_, frozen_, averages)
                                          : absl::OkStatus();
  }

  absl::Status KeepForwardPass(const std::vector<const Node*>& tips, const std::vector<MovingAverage>& averages) {
    const bool discovers = outputs_.empty();
    if (discovers) {
      InferTypesWherePossible(graph_);
      SetOutputs(FindOutputs(graph_, tips, feeds_.pipeline()));
      if (outputs_.empty()) return InvalidArgument("no output of the model can be found; name one with --outputs");
      BypassIdentityN(graph_);
    }
    FillTablesBeforeUse(graph_);
    NoteCarriedState(graph_, averages, notes_);
    Prune(graph_);
    RETURN_IF_ERROR(CheckNoCallsRemain(graph_));
    RETURN_IF_ERROR(CheckVariancesAreStored(averages));
    if (options_.inputs.empty()) RETURN_IF_ERROR(feeds_.CutRandomSources());
    RETURN_IF_ERROR(ChooseInputs());
    if (discovers && inputs_.empty() && !NodesWhere(graph_, IsVariable).empty()) {
      return InvalidArgument("no input of the model can be found; name the tensor that holds the data with --inputs");
    }
    return absl::OkStatus();
  }

  // The placeholders that the outputs need, in the order in which they were asked for.
  absl::Status ChooseInputs() {
    Prune(graph_);
    std::vector<const Node*> inputs = requested_;
    std::erase_if(inputs, [](const Node* input) { return input->is_removed() || !IsPlaceholder(*input); });
    std::vector<std::string> unlisted;
    for (const Node* node : NodesWhere(graph_, IsPlaceholder)) {
      if (node->attr<DType>("dtype") == DType::kResource) {
        return InvalidArgument("%s is a variable that the file does not hold; export a SavedModel instead",
                               node->label());
      }
      if (std::ranges::contains(inputs, node)) continue;
      inputs.push_back(node);
    }
    graph_.SetInputs(inputs);
    inputs_ = feeds_.NameInputs();
    for (size_t i = requested_.size(); i < inputs_.size() && !options_.inputs.empty(); ++i)
      unlisted.push_back(inputs_[i].source);
    if (unlisted.empty()) return absl::OkStatus();
    return InvalidArgument("the outputs also need '%s'; add that to --inputs, or give it a value with --set",
                           absl::StrJoin(unlisted, "', '"));
  }

  absl::Status ApplyInputShapes() {
    for (const auto& [name, dims] : options_.input_shapes) {
      const std::string tensor = requests_.InputTensor(name);
      const auto is_named = [&, &name = name](const Endpoint& input) {
        return SplitValueName(input.name) == SplitValueName(name) ||
               SplitValueName(input.source) == SplitValueName(tensor);
      };
      const auto input = std::find_if(inputs_.begin(), inputs_.end(), is_named);
      if (input == inputs_.end()) {
        std::vector<std::string> names;
        for (const Endpoint& endpoint : inputs_) names.push_back(endpoint.name);
        return InvalidArgument("--input-shape: '%s' is not an input; %s", name,
                               DidYouMean(name, names, "the inputs are " + absl::StrJoin(names, ", ")));
      }
      RETURN_IF_ERROR(At("--input-shape " + name, SetInputShape(graph_, *graph_.Find(input->name), dims)));
    }
    return absl::OkStatus();
  }

  absl::Status NameOutputs() {
    std::vector<Output> outputs = graph_.outputs();
    const Scopes scopes(graph_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (scopes.Of(outputs[i].value).in_loop) {
        return InvalidArgument("the output '%s' lies inside a loop; choose a tensor after it", outputs[i].name);
      }
      const Node* namesake = graph_.Find(SplitValueName(outputs[i].name).first);
      if (namesake != nullptr && IsPlaceholder(*namesake) && namesake != outputs[i].value.node) {
        outputs_[i].name = outputs[i].name = graph_.UniqueName(namesake->name() + "_output");
      }
    }
    graph_.SetOutputs(std::move(outputs));
    RestoreOutputNames(graph_);
    return absl::OkStatus();
  }

  absl::Status Finish(bool is_finished) {
    DropStaleAnnotations(graph_, !options_.input_shapes.empty());
    if (!is_finished) {
      ComputeInFloat(graph_, notes_);
      InferTypesWherePossible(graph_);
      // Before the shapes are narrowed, so that a new batch size finds a graph that can follow it.
      FreeBatchAxis(graph_, notes_);
    }
    RETURN_IF_ERROR(ApplyInputShapes());
    if (!is_finished) {
      if (!options_.input_shapes.empty()) InferTypesWherePossible(graph_);
      RETURN_IF_ERROR(FoldBranches(graph_, InferredValue).status());
      Prune(graph_);
    }
    RETURN_IF_ERROR(VerifyGraph(graph_));
    RETURN_IF_ERROR(InferTypes(graph_));
    if (kind_ != Weights::Kind::kZero) RETURN_IF_ERROR(CheckTensorSizes(graph_));
    if (kind_ == Weights::Kind::kRandom) {
      RETURN_IF_ERROR(
          At("settling random weights", SettleStatistics(graph_, frozen_, options_.settling_batch, notes_)));
    }
    NoteWhatVaries(graph_, notes_);
    return NameOutputs();
  }

  const Model& model_;
  const InferenceOptions& options_;
  Weights::Kind kind_;
  Graph graph_;
  Feeds feeds_;
  // The nodes that the user set.
  NodeSet pinned_;
  Requests requests_;
  std::vector<const Node*> requested_;
  std::vector<std::string> frozen_;
  Notes notes_;
  std::vector<Endpoint> inputs_;
  std::vector<Endpoint> outputs_;
};

absl::StatusOr<InferenceGraph> Convert(const Model& model, const InferenceOptions& options, Weights::Kind kind) {
  absl::StatusOr<InferenceGraph> result = Converter(model, options, kind).Run();
  return model.path.empty() ? std::move(result) : At(model.path.string(), std::move(result));
}

}  // namespace
}  // namespace inference

absl::StatusOr<InferenceGraph> ToInference(const Model& model, const InferenceOptions& options) {
  using Kind = inference::Weights::Kind;
  if (options.random_weights && (options.use_ema || !options.checkpoint.empty())) {
    return InvalidArgument("--random-weights reads no checkpoint; leave out --checkpoint and --use-ema");
  }
  return inference::Convert(model, options, options.random_weights ? Kind::kRandom : Kind::kCheckpoint);
}

absl::StatusOr<InferenceGraph> ToInferenceWithoutWeights(const Model& model, const InferenceOptions& options) {
  return inference::Convert(model, options, inference::Weights::Kind::kZero);
}

Value SourceOf(Value value, const InferenceGraph& inference, const Graph& source) {
  for (const std::vector<Endpoint>* endpoints : {&inference.inputs, &inference.outputs}) {
    for (const Endpoint& endpoint : *endpoints) {
      if (SplitValueName(endpoint.name) == std::pair<absl::string_view, int>(value.node->name(), value.port)) {
        const auto [name, port] = SplitValueName(endpoint.source);
        return {source.Find(name), port};
      }
    }
  }
  return {source.Find(value.node->name()), value.port};
}

}  // namespace quantize
