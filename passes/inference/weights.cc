#include "passes/inference/weights.h"

#include <cmath>

#include "absl/strings/strip.h"
#include "passes/inference/data_flow.h"
#include "rewriter/graph/limits.h"
#include "rewriter/ops/ops.h"

namespace quantize::inference {
namespace {

// Guards the allocation of values that no file holds.
bool IsAffordable(const Shape& shape) {
  return shape.is_static() && shape.num_elements() <= limits::kTensorBytes / sizeof(float);
}

// The reference evaluation seeds a random op by the name of its node.
std::optional<Tensor> Draw(const std::string& name, std::string op, const Dims& dims) {
  if (!IsAffordable(dims)) return std::nullopt;
  const Node shape({"shape", "Const", ConstAttrs(Tensor::Vector(dims))}, {});
  const Node random({name, std::move(op), {{"dtype", DType::kFloat}, {"T", DType::kInt64}}}, {shape.output()});
  const absl::StatusOr<std::vector<Tensor>> drawn = Evaluate(random, {shape.output().constant(), 1});
  return drawn.ok() ? std::optional((*drawn)[0]) : std::nullopt;
}

std::optional<Tensor> DrawForInitializer(const Node& node) {
  const std::optional<Tensor> shape = IsRandom(node) ? Evaluator().Find(node.input(0)) : std::nullopt;
  absl::string_view op = node.op();
  absl::ConsumePrefix(&op, "Stateless");
  absl::ConsumeSuffix(&op, "V2");
  const std::optional<Tensor> drawn =
      shape ? Draw(node.name(), op == "RandomNormal" ? "RandomStandardNormal" : std::string(op), shape->ToInts())
            : std::nullopt;
  return drawn ? std::optional(drawn->CastTo(node.attr<DType>("dtype", DType::kFloat))) : std::nullopt;
}

// Each variable becomes an Identity of the first value that is assigned to it.
void ReplaceVariablesByInitializers(Graph& graph) {
  if (!FoldBranches(graph).ok()) return;
  for (const Node* node : graph.nodes()) {
    if (!node->IsAnyOf({"Assign", "AssignVariableOp"}) || node->num_inputs() != 2) continue;
    const Node& variable = *node->input(0).node;
    if (IsVariable(variable)) MakeIdentity(graph, variable, node->input(1), variable.attr<DType>("dtype"));
  }
}

// Whether a vector is added somewhere, as a bias or a mean is, rather than multiplied.
bool IsOffset(const Node& variable) {
  for (const Use& use : UsesOfCopies(variable)) {
    if (IsFusedBatchNorm(*use.reader)) return use.index == 2 || use.index == 3;
    if (use.reader->IsAnyOf({"BiasAdd", "Add", "AddV2", "Sub"})) return true;
  }
  return false;
}

}  // namespace

Weights::Weights(const Model& model, const InferenceOptions& options, Kind kind, const Graph& graph)
    : model_(model), options_(options), kind_(kind) {
  if (kind != Kind::kZero && !NodesWhere(graph, IsVariable).empty()) initializers_ = graph.Clone();
}

Evaluator::Source Weights::AsSource() {
  return [this](const Node& node) -> std::optional<Tensor> {
    if (!IsVariable(node)) return std::nullopt;
    absl::StatusOr<Tensor> value = Read(node);
    return value.ok() ? std::optional(*std::move(value)) : std::nullopt;
  };
}

absl::StatusOr<std::vector<std::string>> Weights::Freeze(Graph& graph, Notes& notes) {
  const std::vector<const Node*> variables = NodesWhere(graph, IsVariable);
  std::vector<std::string> names;
  for (const Node* variable : variables) {
    ASSIGN_OR_RETURN(Tensor value, Read(*variable));
    MakeConst(graph, *variable, std::move(value));
    names.push_back(variable->name());
  }
  if (variables.empty()) {
    if (options_.use_ema || options_.random_weights || !options_.checkpoint.empty()) {
      notes.push_back("The graph is already frozen, and keeps its own weights.");
    }
  } else if (kind_ == Kind::kRandom) {
    notes.push_back(
        absl::StrFormat("The %d variables have random values: the result predicts nothing.", variables.size()));
  } else if (kind_ == Kind::kCheckpoint) {
    RETURN_IF_ERROR(DescribeCheckpoint(variables, notes));
  }
  return names;
}

absl::Status Weights::DescribeCheckpoint(const std::vector<const Node*>& variables, Notes& notes) const {
  const std::string prefix = checkpoint_->prefix().string();
  notes.push_back(absl::StrFormat("Read %d variables from the checkpoint %s.", variables.size(), prefix));
  int averaged = 0;
  for (const Node* variable : variables) {
    const absl::StatusOr<VariableSource> source =
        LocateVariable(model_, *checkpoint_, *model_.graph.Find(variable->name()));
    if (!source.ok())
      notes.push_back(absl::StrFormat("'%s' is never saved, and has its initial value.", variable->name()));
    averaged += source.ok() && !AverageKey(*source).empty();
  }
  if (averaged == 0 && options_.use_ema) {
    return InvalidArgument("%s holds no ExponentialMovingAverage of any weight; leave out --use-ema", prefix);
  }
  if (averaged > 0) {
    notes.push_back(absl::StrFormat(
        "The checkpoint holds moving averages of %d variables; %s.", averaged,
        options_.use_ema ? "they were used" : "the plain values were used, and --use-ema takes the averages"));
  }
  return absl::OkStatus();
}

absl::Status Weights::CheckAveragesWereUpdated(const Graph& graph, const std::vector<std::string>& frozen,
                                               const std::vector<MovingAverage>& averages) {
  if (kind_ != Kind::kCheckpoint) return absl::OkStatus();
  // Nothing if that cannot be told.
  const auto is_untouched = [&](const Node& variable) -> std::optional<bool> {
    const std::optional<Tensor> initial = variable.is_removed() ? std::nullopt : InitialValue(variable);
    const Tensor* value = variable.output().constant();
    return initial && value != nullptr ? std::optional(*initial == *value) : std::nullopt;
  };
  const auto stale = std::find_if(averages.begin(), averages.end(), [&](const MovingAverage& average) {
    return is_untouched(*average.variable).value_or(false);
  });
  if (stale == averages.end()) return absl::OkStatus();
  NodeSet is_average(graph);
  for (const MovingAverage& average : averages) is_average[*average.variable] = true;
  std::array<int, 2> by_untouched = {};
  for (const std::string& name : frozen) {
    const Node& variable = *graph.Find(name);
    if (const std::optional<bool> untouched = is_untouched(variable); untouched && !is_average[variable])
      ++by_untouched[*untouched];
  }
  const bool is_untrained = by_untouched[0] == 0 && by_untouched[1] > 0;
  if (is_untrained) return absl::OkStatus();
  return InvalidArgument(
      "the moving statistics of node '%s' were never updated: '%s' still has its initial value in %s, so inference "
      "would "
      "be wrong; train with the ops of tf.GraphKeys.UPDATE_OPS, or choose the mode yourself with --set",
      stale->layer, stale->variable->name(), checkpoint_->prefix().string());
}

absl::StatusOr<Tensor> Weights::Read(const Node& variable) {
  return kind_ == Kind::kCheckpoint ? ReadSaved(variable) : Invent(variable);
}

absl::StatusOr<Tensor> Weights::ReadSaved(const Node& variable) {
  RETURN_IF_ERROR(OpenCheckpoint(variable));
  const Node* original = model_.graph.Find(variable.name());
  if (original == nullptr || !IsVariable(*original)) {
    return InvalidArgument("%s is created inside a function, where no checkpoint restores it", variable.label());
  }
  const absl::StatusOr<VariableSource> source = LocateVariable(model_, *checkpoint_, *original);
  if (!source.ok()) {
    const bool is_local = !model_.variable_sources.empty() && !model_.variable_sources.contains(variable.name());
    const std::optional<Tensor> initial =
        is_local && absl::IsNotFound(source.status()) ? InitialValue(variable) : std::nullopt;
    if (initial) return *initial;
    return source.status();
  }
  const std::string average = options_.use_ema ? AverageKey(*source) : "";
  return checkpoint_->Read(average.empty() ? source->key : average, source->slice);
}

absl::StatusOr<Tensor> Weights::Invent(const Node& variable) {
  if (std::optional<Tensor> initial = InitialValue(variable)) return *std::move(initial);
  const DType dtype = WithoutRef(variable.attr<DType>("dtype"));
  const Shape shape = variable.attr<Shape>("shape");
  if (!IsAffordable(shape) || SizeOf(dtype) == 0) {
    return InvalidArgument("%s has neither an initializer nor a usable type and shape; give --checkpoint",
                           variable.label());
  }
  if (kind_ == Kind::kZero || !IsFloating(dtype) || shape.num_elements() == 0) return Tensor(dtype, shape.dims());
  if (shape.rank() < 2) return Filled(dtype, shape.dims(), IsOffset(variable) ? 0 : 1);
  Tensor weights =
      Draw(variable.name(), "RandomStandardNormal", shape.dims()).value_or(Tensor(DType::kFloat, shape.dims()));
  const float deviation = std::sqrt(static_cast<float>(shape.dim(-1)) / static_cast<float>(shape.num_elements()));
  for (float& weight : weights.mutable_floats()) weight *= deviation;
  return weights.CastTo(dtype);
}

absl::Status Weights::OpenCheckpoint(const Node& variable) {
  if (checkpoint_ != nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::optional<std::filesystem::path> prefix, FindCheckpoint(model_.path, options_.checkpoint));
  if (!prefix) {
    return absl::NotFoundError(
        absl::StrFormat("the graph has variables, such as '%s', but no checkpoint lies beside it; name one with "
                        "--checkpoint, or try the "
                        "architecture with --random-weights",
                        variable.name()));
  }
  ASSIGN_OR_RETURN(checkpoint_, Checkpoint::Open(*prefix));
  return absl::OkStatus();
}

std::optional<Tensor> Weights::InitialValue(const Node& variable) {
  if (!initial_values_) {
    ReplaceVariablesByInitializers(initializers_);
    initial_values_.emplace(kind_ == Kind::kRandom ? Evaluator::Source(DrawForInitializer) : Evaluator::Source());
  }
  const Node* initializer = initializers_.Find(variable.name());
  if (initializer == nullptr || !initializer->Is("Identity")) return std::nullopt;
  return initial_values_->Find(initializer->output());
}

std::string Weights::AverageKey(const VariableSource& source) const {
  const std::string key = source.key + "/ExponentialMovingAverage";
  return checkpoint_->Contains(key) ? key : "";
}

}  // namespace quantize::inference
