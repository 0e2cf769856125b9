#include "rewriter/runtime/reference/interpreter.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "rewriter/graph/limits.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/reference/program.h"

namespace quantize {
namespace reference {
namespace {

using Kind = Instruction::Kind;
using Tensors = std::vector<Tensor>;

bool IsAlive(const Tensor& tensor) { return tensor.dtype() != DType::kUnknown; }

absl::StatusOr<bool> AsCondition(const Node& node, const Tensor& tensor) {
  if (tensor.dtype() == DType::kBool && tensor.size() == 1) return tensor.data<bool>()[0];
  return InvalidArgument("%s: its condition must be a single bool", node.label());
}

int64_t MultiplyAdds(const Node& node, const Tensors& in, const Tensors& out) {
  if (out.empty() || out[0].size() == 0) return 0;
  const auto weights_per_output = [](const Tensor& filter) {
    return filter.size() / std::max<int64_t>(filter.dim(-1), 1);
  };
  if (node.IsAnyOf({"Conv2D", "Conv3D", "QuantizedConv2D"})) return out[0].size() * weights_per_output(in[1]);
  if (node.IsAnyOf({"Conv2DBackpropInput", "Conv3DBackpropInputV2"})) return in[2].size() * weights_per_output(in[1]);
  if (node.Is("DepthwiseConv2dNative")) return out[0].size() * in[1].dim(0) * in[1].dim(1);
  if (!node.IsAnyOf({"MatMul", "QuantizedMatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})) return 0;
  return out[0].size() * in[0].dim(node.attr<bool>("transpose_a") || node.attr<bool>("adj_x") ? -2 : -1);
}

// One run of a program.
class Execution {
 public:
  using WatchIndex = absl::flat_hash_map<Value, std::vector<int>>;

  Execution(const Program& program, Tensors slots, const WatchIndex& watch_index, const Observer& observer,
            bool profiling)
      : program_(program),
        slots_(std::move(slots)),
        watch_index_(watch_index),
        observer_(observer),
        profiling_(profiling) {}

  absl::Status Run() {
    for (int slot = 0; slot < std::ssize(slots_); ++slot) Show(program_.slots[slot].watches, slots_[slot]);
    Iteration only;
    return RunTasks(program_.frames[0], only);
  }

  // Keeps only the constants that other instructions read, or that are fetched or watched.
  absl::Status RunConstants() {
    std::vector<int> readers(slots_.size());
    for (const int slot : program_.fetches) ++readers[slot];
    for (const Instruction& instruction : program_.instructions) {
      for (const int slot : instruction.sources()) ++readers[slot];
    }
    Iteration only;
    for (int index = 0; index < std::ssize(program_.instructions); ++index) {
      if (!program_.instructions[index].constant) continue;
      RETURN_IF_ERROR(Execute(index, only));
      for (const int slot : program_.instructions[index].sources()) {
        if (--readers[slot] == 0 && program_.slots[slot].watches.empty()) slots_[slot] = Tensor();
      }
    }
    return absl::OkStatus();
  }

  Tensors& slots() { return slots_; }

  std::vector<StepProfile> Rows() const {
    std::vector<StepProfile> all;
    for (const auto& [index, rows] : rows_) all.append_range(rows);
    return all;
  }

 private:
  struct Iteration {
    bool is_first = true;
    // What LoopCond said.
    bool may_continue = true;
    // From NextIteration, by slot.
    std::vector<std::pair<int, Tensor>> carried;
  };

  void Show(const std::vector<int>& watches, const Tensor& tensor) const {
    if (!observer_ || !IsAlive(tensor)) return;
    for (const int index : watches) observer_(index, tensor);
  }

  absl::Status RunTasks(const Frame& frame, Iteration& iteration) {
    for (const Task& task : frame.tasks) {
      RETURN_IF_ERROR(task.loop != kNone ? RunLoop(program_.frames[task.loop]) : Execute(task.instruction, iteration));
      for (const int slot : task.released) slots_[slot] = Tensor();
    }
    return absl::OkStatus();
  }

  absl::Status RunLoop(const Frame& frame) {
    for (bool is_first = true;; is_first = false) {
      if (++iterations_ > limits::kLoopIterations) {
        return InvalidArgument("the loop '%s' has not ended after %d iterations, the limit for one run", frame.name,
                               limits::kLoopIterations);
      }
      Iteration iteration{is_first};
      RETURN_IF_ERROR(RunTasks(frame, iteration));
      for (const int slot : frame.carried) slots_[slot] = Tensor();
      if (!iteration.may_continue || iteration.carried.empty()) return absl::OkStatus();
      for (auto& [slot, tensor] : iteration.carried) slots_[slot] = std::move(tensor);
    }
  }

  bool IsReady(const Instruction& instruction, const Iteration& iteration) const {
    const auto is_alive = [&](int slot) { return IsAlive(slots_[slot]); };
    const std::vector<int>& inputs = instruction.inputs;
    if (instruction.kind == Kind::kMerge) return std::any_of(inputs.begin(), inputs.end(), is_alive);
    return (instruction.kind != Kind::kEnter || iteration.is_first) &&
           std::all_of(inputs.begin(), inputs.end(), is_alive) &&
           std::all_of(instruction.controls.begin(), instruction.controls.end(), is_alive);
  }

  // An instruction that is not ready leaves its slots dead.
  absl::Status Execute(int index, Iteration& iteration) {
    const Instruction& instruction = program_.instructions[index];
    if (instruction.kind == Kind::kLoopCond) iteration.may_continue = false;
    if (!IsReady(instruction, iteration)) return absl::OkStatus();
    Tensors inputs;
    inputs.reserve(instruction.inputs.size());
    for (const int slot : instruction.inputs) inputs.push_back(slots_[slot]);
    ASSIGN_OR_RETURN(const Tensors outputs, Compute(index, std::move(inputs), iteration));
    for (const int slot : instruction.outputs) {
      const int port = program_.slots[slot].port;
      if (port >= std::ssize(outputs)) return InvalidArgument("%s has no output %d", instruction.node->label(), port);
      const Tensor& tensor = port == kControlPort ? token_ : outputs[port];
      Show(program_.slots[slot].watches, tensor);
      if (instruction.kind == Kind::kNextIteration) {
        iteration.carried.emplace_back(slot, tensor);
      } else {
        slots_[slot] = tensor;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Compute(int index, Tensors inputs, Iteration& iteration) {
    const Instruction& instruction = program_.instructions[index];
    switch (instruction.kind) {
      case Kind::kEvaluate:
      case Kind::kFused: {
        std::vector<StepProfile> rows;
        std::vector<StepProfile>* profile = profiling_ ? &rows : nullptr;
        absl::StatusOr<Tensors> outputs = instruction.fusion != nullptr
                                              ? RunFusion(*instruction.fusion, inputs, profile)
                                              : RunNode(*instruction.node, inputs, profile);
        if (profiling_) AddRows(rows_[index], rows);
        return outputs;
      }
      case Kind::kSwitch: {
        ASSIGN_OR_RETURN(const bool taken, AsCondition(*instruction.node, inputs[1]));
        return taken ? Tensors{Tensor(), inputs[0]} : Tensors{inputs[0], Tensor()};
      }
      case Kind::kMerge: {
        const auto alive = std::find_if(inputs.begin(), inputs.end(), IsAlive);
        return Tensors{*alive, Tensor::Scalar(static_cast<int32_t>(alive - inputs.begin()))};
      }
      case Kind::kLoopCond: {
        ASSIGN_OR_RETURN(iteration.may_continue, AsCondition(*instruction.node, inputs[0]));
        return inputs;
      }
      default:
        return inputs;
    }
  }

  absl::StatusOr<Tensors> RunFusion(const Fusion& fusion, const Tensors& inputs, std::vector<StepProfile>* profile) {
    const auto watcher = [&](Value value, const Tensor& tensor) {
      if (const auto found = watch_index_.find(value); found != watch_index_.end()) Show(found->second, tensor);
    };
    return fusion.run(inputs, watcher, profile);
  }

  static absl::StatusOr<Tensors> RunNode(const Node& node, const Tensors& inputs, std::vector<StepProfile>* profile) {
    if (profile == nullptr) return Evaluate(node, inputs);
    const auto start = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(Tensors outputs, Evaluate(node, inputs));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    profile->push_back({node.name(), node.op(), false, MultiplyAdds(node, inputs, outputs), elapsed.count()});
    return outputs;
  }

  // The iterations of a loop add up.
  static void AddRows(std::vector<StepProfile>& totals, const std::vector<StepProfile>& rows) {
    if (totals.size() != rows.size()) {
      totals = rows;
      return;
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      totals[i].multiply_adds += rows[i].multiply_adds;
      totals[i].seconds += rows[i].seconds;
    }
  }

  const Program& program_;
  Tensors slots_;
  const WatchIndex& watch_index_;
  const Observer& observer_;
  const bool profiling_;
  const Tensor token_ = Tensor::Scalar(true);
  int64_t iterations_ = 0;
  // By instruction.
  std::map<int, std::vector<StepProfile>> rows_;
};

class Interpreter : public Executor {
 public:
  Interpreter(const Graph& graph, ExecutorOptions options, std::vector<Fusion> fusions, std::string description)
      : options_(std::move(options)), fusions_(std::move(fusions)), description_(std::move(description)) {
    if (options_.feeds.empty()) {
      for (const Node* input : graph.inputs()) options_.feeds.push_back(input->output());
    }
    if (options_.fetches.empty()) options_.fetches = graph.output_values();
    for (int index = 0; index < std::ssize(options_.watched); ++index)
      watch_index_[options_.watched[index]].push_back(index);
  }

  absl::Status Prepare() {
    ASSIGN_OR_RETURN(program_, CollectInstructions(options_, fusions_));
    RETURN_IF_ERROR(Schedule(program_));
    const Observer none;
    Execution execution(program_, Tensors(program_.slots.size()), watch_index_, none, false);
    RETURN_IF_ERROR(execution.RunConstants());
    constants_ = std::move(execution.slots());
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Run(std::span<const Tensor> feeds, const Observer& observer) override {
    ASSIGN_OR_RETURN(Tensors slots, InitialSlots(feeds));
    Execution execution(program_, std::move(slots), watch_index_, observer, false);
    RETURN_IF_ERROR(execution.Run());
    Tensors results;
    for (size_t i = 0; i < program_.fetches.size(); ++i) {
      const Tensor& result = execution.slots()[program_.fetches[i]];
      if (!IsAlive(result))
        return InvalidArgument("'%s' lies in a branch that was not taken", options_.fetches[i].name());
      const bool is_handle = result.dtype() == DType::kResource || result.dtype() == DType::kVariant;
      results.push_back(is_handle ? result : result.Clone());
    }
    return results;
  }

  absl::StatusOr<std::vector<StepProfile>> Profile(std::span<const Tensor> feeds) override {
    ASSIGN_OR_RETURN(Tensors slots, InitialSlots(feeds));
    const Observer none;
    Execution execution(program_, std::move(slots), watch_index_, none, true);
    RETURN_IF_ERROR(execution.Run());
    return execution.Rows();
  }

  std::string description() const override { return description_; }

 private:
  absl::StatusOr<Tensors> InitialSlots(std::span<const Tensor> feeds) const {
    if (feeds.size() != program_.feeds.size()) {
      return InvalidArgument("the graph takes %d inputs, but got %d", program_.feeds.size(), feeds.size());
    }
    Tensors slots = constants_;
    for (size_t i = 0; i < feeds.size(); ++i) {
      const TensorType& type = options_.feeds[i].type();
      const bool fits = IsAlive(feeds[i]) && (type.dtype == DType::kUnknown || type.dtype == feeds[i].dtype());
      if (!fits || !Unify(type.shape, feeds[i].dims())) {
        return InvalidArgument("input '%s' takes %s, but got %s", options_.feeds[i].name(), ToString(type),
                               ToString(TensorType{feeds[i].dtype(), feeds[i].dims()}));
      }
      slots[program_.feeds[i]] = feeds[i];
    }
    return slots;
  }

  ExecutorOptions options_;
  const std::vector<Fusion> fusions_;
  const std::string description_;
  Execution::WatchIndex watch_index_;
  Program program_;
  // By slot.
  Tensors constants_;
};

}  // namespace
}  // namespace reference

absl::StatusOr<std::unique_ptr<Executor>> CreateInterpreter(const Graph& graph, const ExecutorOptions& options,
                                                            std::vector<Fusion> fusions, std::string description) {
  auto interpreter =
      std::make_unique<reference::Interpreter>(graph, options, std::move(fusions), std::move(description));
  RETURN_IF_ERROR(interpreter->Prepare());
  return interpreter;
}

absl::StatusOr<std::unique_ptr<Executor>> CreateReferenceExecutor(const Graph& graph, const ExecutorOptions& options) {
  return CreateInterpreter(graph, options, {}, "reference");
}

}  // namespace quantize
