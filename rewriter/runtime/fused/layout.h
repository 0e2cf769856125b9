#pragma once

#include <optional>
#include <span>
#include <vector>

#include "rewriter/runtime/fused/step.h"

namespace quantize::fused {

// Steps in running order, wired by slots: the first slots are the inputs, and then each step has one for its output.
struct Wiring {
  int input_count = 0;
  std::vector<StepPtr> steps;
  std::vector<std::vector<int>> step_inputs;
  // For each slot.
  std::vector<Value> values;
  std::vector<bool> constant, watched;
  // The slots that leave as tensors.
  std::vector<int> outputs;

  int SlotOfStep(size_t step) const { return input_count + static_cast<int>(step); }
};

// Where each slot lives, for inputs of given shapes.
struct MemoryLayout {
  struct Slot {
    Dims dims;
    int64_t row_stride = 0;
    // The slot that owns the memory, and the bytes from its start.
    int owner = 0;
    int64_t offset = 0;
    // Of an owner: its place in the arena, unless it is an input or output tensor.
    std::optional<int64_t> arena_offset;
    // Of an owner in the arena that holds a whole group: the bytes of one sample.
    int64_t sample_bytes = 0;
  };

  std::vector<Slot> slots;
  int64_t arena_bytes = 0;
  // If `slice` is less than `batch`, the samples run so many at a time, and the arena holds only those.
  int64_t batch = 1, slice = 1;
  // From this step on the tensors are small, and a group of several slices runs at once, to read the weights less
  // often.
  size_t first_grouped_step = 0;
  int64_t group = 1;
};

// Nothing if a step cannot take its shapes.
std::optional<MemoryLayout> PlanMemory(const Wiring& wiring, std::span<const Tensor> inputs);

}  // namespace quantize::fused
