#include "passes/inference/function_body.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "rewriter/graph/limits.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/registry.h"

namespace quantize::inference {
namespace {

// Inside a function an edge names the output it leaves, so the ops with more than one need their order spelled out.
// "name*attr" is a list whose length the attribute gives.
struct OutputNames {
  absl::string_view ops;
  absl::string_view outputs;
};

constexpr OutputNames kOutputNames[] = {
    {"ApproxTopK TopK TopKV2", "values indices"},
    {"BlockLSTM BlockLSTMV2 LSTMBlockCell", "i cs f o ci co h"},
    {"BroadcastGradientArgs", "r0 r1"},
    {"CTCBeamSearchDecoder",
     "decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths log_probability"},
    {"CTCGreedyDecoder", "decoded_indices decoded_values decoded_shape log_probability"},
    {"CTCLoss CTCLossV2", "loss gradient"},
    {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"CudnnRNN", "output output_h output_c reserve_space"},
    {"CudnnRNNV2 CudnnRNNV3", "output output_h output_c reserve_space host_reserved"},
    {"DecodeProtoV2", "sizes values"},
    {"DecodeWav", "audio sample_rate"},
    {"Eig SelfAdjointEigV2", "e v"},
    {"FusedBatchNorm FusedBatchNormV2", "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
    {"FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", "x_backprop scale_backprop offset_backprop"},
    {"FusedBatchNormV3", "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"GRUBlockCell", "r u c h"},
    {"GenerateBoundingBoxProposals", "rois roi_probabilities"},
    {"ListDiff", "out idx"},
    {"LogMatrixDeterminant", "sign log_abs_determinant"},
    {"LookupTableExport LookupTableExportV2", "keys values"},
    {"Lu", "lu p"},
    {"MaxPoolWithArgmax", "output argmax"},
    {"Merge", "output value_index"},
    {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
    {"ParseExample", "sparse_indices*Nsparse sparse_values*sparse_types sparse_shapes*Nsparse dense_values"},
    {"ParseExampleV2",
     "sparse_indices*num_sparse sparse_values*sparse_types sparse_shapes*num_sparse dense_values*Tdense "
     "ragged_values*ragged_value_types ragged_row_splits"},
    {"ParseSingleExample",
     "sparse_indices*num_sparse sparse_values*sparse_types sparse_shapes*num_sparse dense_values"},
    {"Qr", "q r"},
    {"QuantizeDownAndShrinkRange QuantizeV2 QuantizedConcat QuantizedConcatV2 QuantizedReshape Requantize",
     "output output_min output_max"},
    {"QuantizedAdd QuantizedMul", "z min_z max_z"},
    {"QuantizedAvgPool QuantizedConv2D QuantizedMaxPool", "output min_output max_output"},
    {"QuantizedBiasAdd", "output min_out max_out"},
    {"QuantizedInstanceNorm", "y y_min y_max"},
    {"QuantizedMatMul", "out min_out max_out"},
    {"QuantizedRelu QuantizedRelu6 QuantizedReluX", "activations min_activations max_activations"},
    {"QuantizedResizeBilinear", "resized_images out_min out_max"},
    {"RaggedFillEmptyRows", "output_value_rowids output_values empty_row_indicator reverse_index_map"},
    {"RaggedGather", "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values"},
    {"RaggedRange", "rt_nested_splits rt_dense_values"},
    {"RaggedTensorFromVariant", "output_nested_splits*output_ragged_rank output_dense_values"},
    {"RequantizationRange", "output_min output_max"},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"SparseAdd", "sum_indices sum_values sum_shape"},
    {"SparseConcat SparseCross SparseCrossHashed SparseCrossV2 SparseSlice",
     "output_indices output_values output_shape"},
    {"SparseFillEmptyRows", "output_indices output_values empty_row_indicator reverse_index_map"},
    {"SparseReorder", "output_indices output_values"},
    {"SparseReshape", "output_indices output_shape"},
    {"StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", "key counter alg"},
    {"StringNGrams", "ngrams ngrams_splits"},
    {"StringSplit StringSplitV2", "indices values shape"},
    {"Svd", "s u v"},
    {"Switch", "output_false output_true"},
    {"TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3", "value lengths"},
    {"TensorArrayV3", "handle flow"},
    {"TensorListConcat TensorListConcatV2", "tensor lengths"},
    {"TensorListPopBack", "output_handle tensor"},
    {"UnicodeDecode", "row_splits char_values"},
    {"Unique UniqueV2", "y idx"},
    {"UniqueWithCounts UniqueWithCountsV2", "y idx count"},
};

std::vector<absl::string_view> Words(absl::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

int64_t ListLength(const NodeInfo& node, absl::string_view attr) {
  if (const auto* dtypes = FindAttr<std::vector<DType>>(node.attrs, attr)) return static_cast<int64_t>(dtypes->size());
  const int64_t* count = FindAttr<int64_t>(node.attrs, attr);
  return count != nullptr ? std::clamp<int64_t>(*count, 0, limits::kNodeOutputs) : 0;
}

// Whether an op that we do not know has recorded more outputs than one list of them accounts for.
bool HasUnlistedOutputs(const NodeInfo& node) {
  const auto* shapes = FindAttr<std::vector<Shape>>(node.attrs, "_output_shapes");
  if (shapes == nullptr || shapes->size() < 2 || TraitsOf(Node(node, {})).known) return false;
  return std::none_of(node.attrs.begin(), node.attrs.end(),
                      [&](const auto& attr) { return ListLength(node, attr.first) == shapes->size(); });
}

// The port at which an output of that name begins; nothing if the op is not listed.
std::optional<int> FirstPortOf(const NodeInfo& node, absl::string_view output, const Graph& library) {
  if (const Function* callee = ops::FindOp(node.op) == nullptr ? library.FindFunction(node.op) : nullptr) {
    const auto found = std::find_if(callee->results.begin(), callee->results.end(),
                                    [&](const Function::Argument& result) { return result.name == output; });
    return found == callee->results.end() ? std::nullopt : std::optional<int>(found - callee->results.begin());
  }
  for (const OutputNames& entry : kOutputNames) {
    if (entry.ops.find(node.op) == absl::string_view::npos) continue;
    const std::vector<absl::string_view> ops = Words(entry.ops);
    if (!std::ranges::contains(ops, node.op)) continue;
    int64_t port = 0;
    for (const absl::string_view word : Words(entry.outputs)) {
      const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(word, '*');
      if (parts.first == output) return static_cast<int>(port);
      port += parts.second.empty() ? 1 : ListLength(node, parts.second);
    }
  }
  return std::nullopt;
}

}  // namespace

class FunctionBody::Resolver {
 public:
  Resolver(const Function& function, const Graph& library) : function_(function), library_(library) {
    for (int i = 0; i < function.arguments.size(); ++i) arguments_[function.arguments[i].name] = i;
    for (int i = 0; i < function.nodes.size(); ++i) nodes_[function.nodes[i].info.name] = i;
  }

  absl::StatusOr<Edges> EdgesOf(const NodeSpec& spec) {
    Edges edges;
    for (const std::string& input : spec.inputs) {
      if (!input.starts_with('^')) {
        ASSIGN_OR_RETURN(edges.inputs.emplace_back(), SourceOf(input));
      } else if (const auto found = nodes_.find(input.substr(1)); found != nodes_.end()) {
        edges.controls.push_back(found->second);
      }
    }
    return edges;
  }

  // Takes "argument" or "node:output:index".
  absl::StatusOr<Source> SourceOf(absl::string_view name) {
    const std::vector<absl::string_view> parts = absl::StrSplit(name, ':');
    if (const auto argument = arguments_.find(parts[0]); argument != arguments_.end() && parts.size() < 3) {
      return Source{-1, argument->second};
    }
    const auto node = nodes_.find(parts[0]);
    uint32_t index = 0;
    if (node == nodes_.end() || (parts.size() > 2 && (!absl::SimpleAtoi(parts[2], &index) || index > 1 << 20))) {
      return InvalidArgument("it reads '%s', which it does not define; export the model again", name);
    }
    const NodeInfo& producer = function_.nodes[node->second].info;
    const std::optional<int> first = parts.size() > 1 ? FirstPortOf(producer, parts[1], library_) : 0;
    if (!first &&
        (sole_output_.try_emplace(producer.op, parts[1]).first->second != parts[1] || HasUnlistedOutputs(producer))) {
      return Unsupported("the order of the outputs of the op %s is unknown; choose outputs before node '%s'",
                         producer.op, producer.name);
    }
    return Source{node->second, first.value_or(0) + static_cast<int>(index)};
  }

 private:
  const Function& function_;
  const Graph& library_;
  absl::flat_hash_map<std::string, int> arguments_;
  absl::flat_hash_map<std::string, int> nodes_;
  // By op, for those that are taken to have one output.
  absl::flat_hash_map<std::string, std::string> sole_output_;
};

absl::StatusOr<FunctionBody> FunctionBody::Resolve(const Function& function, const Graph& library) {
  const std::string place = absl::StrCat("function '", function.name, "'");
  for (const Function::Argument& argument : function.arguments) {
    if (argument.dtype != DType::kUnknown) continue;
    return Unsupported("%s leaves the type of '%s' to its caller; export it with fixed types, as tf.function does",
                       place, argument.name);
  }
  Resolver resolver(function, library);
  FunctionBody body;
  body.function_ = &function;
  for (const NodeSpec& spec : function.nodes) {
    ASSIGN_OR_RETURN(body.edges_.emplace_back(), At(place, resolver.EdgesOf(spec)));
  }
  for (const Function::Argument& result : function.results) {
    const auto returned = function.returned.find(result.name);
    const std::string& name = returned != function.returned.end() ? returned->second : result.name;
    ASSIGN_OR_RETURN(body.results_.emplace_back(), At(place, resolver.SourceOf(name)));
  }
  return body;
}

bool FunctionBody::PassesThrough(int index) const {
  Source source = results_[index];
  for (size_t steps = 0; source.node >= 0 && steps < edges_.size(); ++steps) {
    if (function_->nodes[source.node].info.op != "Identity" || edges_[source.node].inputs.empty()) return false;
    source = edges_[source.node].inputs[0];
  }
  return source.node < 0 && source.port == index;
}

FunctionBody::Instance FunctionBody::CopyInto(Graph& graph, const std::string& prefix,
                                              const std::vector<Value>& arguments, const Node* entry) const {
  Instance instance;
  for (const NodeSpec& spec : function_->nodes) {
    instance.nodes.push_back(&graph.Add({prefix + spec.info.name, spec.info.op, spec.info.attrs}));
  }
  const auto value_of = [&](Source source) {
    return source.node < 0 ? arguments[source.port] : instance.nodes[source.node]->output(source.port);
  };
  for (size_t i = 0; i < edges_.size(); ++i) {
    const Node& node = *instance.nodes[i];
    std::vector<Value> inputs;
    bool reads_body = false;
    for (const Source source : edges_[i].inputs) {
      inputs.push_back(value_of(source));
      reads_body |= source.node >= 0;
    }
    graph.SetInputs(node, std::move(inputs));
    for (const int control : edges_[i].controls) graph.AddControlEdge(*instance.nodes[control], node);
    if (entry != nullptr && !reads_body) graph.AddControlEdge(*entry, node);
  }
  for (const Source source : results_) instance.results.push_back(value_of(source));
  return instance;
}

}  // namespace quantize::inference
