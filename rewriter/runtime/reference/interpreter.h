#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "rewriter/runtime/executor.h"

namespace quantize {

// Code that stands in for some nodes, as one step. It runs where all its inputs are alive, so its nodes must lie in
// one branch and one loop, and no path may leave them and come back.
struct Fusion {
  // Shows a value of `watched` to the observer.
  using Watcher = absl::FunctionRef<void(Value, const Tensor&)>;

  std::vector<Value> inputs;
  // Whatever reads these values gets them from here. Their nodes, and what only those depend on, do not run.
  std::vector<Value> outputs;
  // The watched values that it shows itself. The interpreter shows any other of its outputs.
  std::vector<Value> watched;
  // It takes over the control edges of these nodes.
  std::vector<const Node*> nodes;
  // Returns one tensor for each output, and appends its own rows to `profile` unless that is null.
  std::function<absl::StatusOr<std::vector<Tensor>>(std::span<const Tensor> inputs, Watcher watcher,
                                                    std::vector<StepProfile>* profile)>
      run;
};

// Runs a graph's control flow, with the given fusions and the reference evaluation of all other nodes. What depends on
// constants alone is computed here, once.
absl::StatusOr<std::unique_ptr<Executor>> CreateInterpreter(const Graph& graph, const ExecutorOptions& options,
                                                            std::vector<Fusion> fusions, std::string description);

}  // namespace quantize
