#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "rewriter/runtime/fused/graph_reader.h"
#include "rewriter/runtime/fused/layout.h"
#include "rewriter/runtime/reference/interpreter.h"

namespace quantize::fused {

// The threads and memory that all regions of an engine share.
struct Machine {
  struct Worker {
    kernels::Context context;
    kernels::Buffer arena;
  };

  Machine(const kernels::KernelSet& kernels, int threads);

  // Large tensors get memory that earlier ones have given up, since fresh pages cost more than most steps.
  Tensor NewTensor(DType dtype, const Dims& dims);

  std::vector<std::shared_ptr<kernels::Buffer>> recycled;
  kernels::ThreadPool pool;
  kernels::WeightStore weights;
  // Divides each step among the threads.
  Worker team;
  // One for each thread, when there are whole slices of a batch to divide.
  std::vector<Worker> solo;
};

// Consecutive fused steps, run from tensors to tensors with everything between them in the arena.
class Region {
 public:
  using Watcher = Fusion::Watcher;

  // `needed` holds the values that are read elsewhere or fetched; it and `watched` may hold other regions' too.
  Region(std::vector<StepPtr> steps, const absl::flat_hash_set<Value>& needed,
         const absl::flat_hash_set<Value>& watched, const GraphReader& reader, Machine& machine);

  std::vector<Value> inputs() const { return {wiring_.values.begin(), wiring_.values.begin() + wiring_.input_count}; }
  std::vector<Value> outputs() const;
  std::vector<Value> watched() const;

  // Appends a row for each step to `profile`, if given.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs, Watcher watcher,
                                          std::vector<StepProfile>* profile);

 private:
  // What one thread needs to run the steps.
  struct Frame {
    std::vector<View> views;
    std::vector<const View*> operands;
  };

  void Replan(std::span<const Tensor> inputs);
  void Bind(Frame& frame, uint8_t* arena, kernels::Range samples, int64_t group_begin) const;
  void RunSteps(size_t begin, size_t end, kernels::Context& context, Frame& frame, Watcher watcher,
                StepProfile* rows) const;
  void RunSlices(kernels::Range samples, Machine::Worker& worker, Frame& frame, Watcher watcher,
                 StepProfile* rows) const;
  // For shapes that a step refuses: the nodes themselves give the answer, or the error.
  absl::StatusOr<std::vector<Tensor>> RunNodes(std::span<const Tensor> inputs, Watcher watcher,
                                               std::vector<StepProfile>* profile) const;

  const GraphReader& reader_;
  Machine& machine_;
  Wiring wiring_;
  // Only parameters have elements.
  std::vector<Tensor> planned_inputs_;
  std::optional<MemoryLayout> layout_;
  std::vector<Frame> frames_;
  // While running: for each slot that owns an input or output, that tensor.
  std::vector<Tensor> tensors_;
};

}  // namespace quantize::fused
