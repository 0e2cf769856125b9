#include "rewriter/runtime/fused/layout.h"

#include <algorithm>
#include <map>

#include "rewriter/graph/limits.h"

namespace quantize::fused {
namespace {

// A slice's largest tensor should stay in the second cache level, with room for its neighbours and the weights.
constexpr int64_t kSliceBytes = 256 << 10;
// Late layers have many weights and small tensors, so these get more of that level.
constexpr int64_t kSlicesPerGroup = 8;
constexpr int64_t kGroupBytes = 512 << 10;
constexpr int64_t kWorkPerByte = 8;
constexpr int64_t kLargestTensor = limits::kTensorBytes / sizeof(float);

// First fit from the lowest address, which keeps reusing the memory that is in the cache.
class ArenaPlanner {
 public:
  int64_t Take(int64_t bytes) {
    int64_t offset = 0;
    for (const auto& [start, end] : taken_) {
      if (start - offset >= bytes) break;
      offset = end;
    }
    const int64_t end = offset + kernels::RoundUp(bytes, kernels::kCacheLine);
    taken_[offset] = end;
    size_ = std::max(size_, end);
    return offset;
  }
  void Release(int64_t offset) { taken_.erase(offset); }
  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> taken_;
  int64_t size_ = 0;
};

class Planner {
 public:
  explicit Planner(const Wiring& wiring) : wiring_(wiring), views_(wiring.values.size()) {}

  bool InferShapes(std::span<const Tensor> inputs) {
    for (int slot = 0; slot < wiring_.input_count; ++slot) {
      if (inputs[slot].size() == 0 || inputs[slot].dtype() != wiring_.values[slot].dtype()) return false;
      views_[slot] = {.dims = inputs[slot].dims(), .constant = wiring_.constant[slot]};
      if (IsParameter(inputs[slot].dtype())) views_[slot].data = const_cast<uint8_t*>(inputs[slot].data<uint8_t>());
    }
    for (size_t i = 0; i < wiring_.steps.size(); ++i) {
      const std::optional<Dims> dims = wiring_.steps[i]->Infer(InputsOf(i));
      if (!dims || NumElements(*dims) <= 0 || NumElements(*dims) > kLargestTensor) return false;
      views_[wiring_.SlotOfStep(i)].dims = *dims;
    }
    for (const View& view : views_) layout_.slots.push_back({.dims = view.dims});
    return true;
  }

  MemoryLayout Finish() && {
    ChooseSlice();
    ShareMemory();
    AssignArena();
    return std::move(layout_);
  }

 private:
  std::vector<const View*> InputsOf(size_t step) const {
    std::vector<const View*> views;
    for (const int slot : wiring_.step_inputs[step]) views.push_back(&views_[slot]);
    return views;
  }

  int64_t Bytes(int slot) const { return views_[slot].size() * ElementBytes(wiring_.values[slot]); }

  void ChooseSlice() {
    if (views_.back().dims.empty()) return;
    const int64_t batch = views_.back().dims[0];
    int64_t largest = 1;
    for (size_t slot = 0; slot < views_.size(); ++slot) {
      const View& view = views_[slot];
      // An observer sees whole tensors.
      if (wiring_.watched[slot] || (!view.constant && (view.dims.empty() || view.dims[0] != batch))) return;
      if (!view.constant) largest = std::max(largest, Bytes(static_cast<int>(slot)) / batch);
    }
    for (size_t i = 0; i < wiring_.steps.size(); ++i) {
      if (!wiring_.steps[i]->IsPerSample(InputsOf(i))) return;
    }
    layout_.batch = batch;
    layout_.slice = kernels::DivideUp(batch, kernels::DivideUp(batch, std::max<int64_t>(1, kSliceBytes / largest)));
    layout_.group = std::min(batch, kSlicesPerGroup * layout_.slice);
    // The step after the last large tensor still reads it.
    for (size_t i = 0; i < wiring_.steps.size(); ++i) {
      if (Bytes(wiring_.SlotOfStep(i)) / batch * layout_.group > kGroupBytes) layout_.first_grouped_step = i + 2;
    }
    layout_.first_grouped_step = std::min(layout_.first_grouped_step, wiring_.steps.size());
  }

  // Reshapes keep their input's memory, and layers write straight into a concatenation.
  void ShareMemory() {
    std::vector<int> uses(views_.size());
    for (const int slot : wiring_.outputs) ++uses[slot];
    for (const std::vector<int>& inputs : wiring_.step_inputs) {
      for (const int slot : inputs) ++uses[slot];
    }
    for (size_t slot = 0; slot < views_.size(); ++slot) layout_.slots[slot].owner = static_cast<int>(slot);
    for (size_t i = 0; i < wiring_.steps.size(); ++i) {
      const Step& step = *wiring_.steps[i];
      const std::vector<int>& inputs = wiring_.step_inputs[i];
      const int result = wiring_.SlotOfStep(i);
      if (step.IsAlias()) layout_.slots[result].owner = layout_.slots[inputs[0]].owner;
      const std::vector<const View*> views = InputsOf(i);
      for (size_t k = 0; k < inputs.size(); ++k) {
        const int producer = inputs[k] - wiring_.input_count;
        if (producer < 0 || uses[inputs[k]] > 1 || wiring_.watched[inputs[k]] ||
            !wiring_.steps[producer]->WritesStrided())
          continue;
        if (const std::optional<int64_t> offset = step.CopyOffset(views, static_cast<int>(k))) {
          MemoryLayout::Slot& part = layout_.slots[inputs[k]];
          part.owner = result;
          part.offset = *offset * ElementBytes(step.output);
          part.row_stride = views_[result].dims.back();
        }
      }
    }
  }

  void AssignArena() {
    const auto owner_of = [&](int slot) { return layout_.slots[slot].owner; };
    std::vector<bool> is_tensor(views_.size());
    std::fill_n(is_tensor.begin(), wiring_.input_count, true);
    for (const int slot : wiring_.outputs) is_tensor[owner_of(slot)] = true;
    std::vector<size_t> last_use(views_.size());
    for (size_t i = 0; i < wiring_.steps.size(); ++i) {
      for (const int slot : wiring_.step_inputs[i]) last_use[owner_of(slot)] = i;
      last_use[owner_of(wiring_.SlotOfStep(i))] = i;
    }
    ArenaPlanner arena;
    std::vector<std::vector<int64_t>> released_after(wiring_.steps.size());
    const auto place = [&](size_t step) {
      const int owner = owner_of(wiring_.SlotOfStep(step));
      MemoryLayout::Slot& slot = layout_.slots[owner];
      if (is_tensor[owner] || slot.arena_offset) return;
      const int64_t sample_bytes = Bytes(owner) / layout_.batch;
      const bool grouped = last_use[owner] >= layout_.first_grouped_step;
      if (grouped) slot.sample_bytes = sample_bytes;
      slot.arena_offset = arena.Take(sample_bytes * (grouped ? layout_.group : layout_.slice));
      released_after[last_use[owner]].push_back(*slot.arena_offset);
    };
    // What the slices leave for their group must survive all the steps of the slices that follow.
    for (size_t i = 0; i < layout_.first_grouped_step; ++i) {
      if (last_use[owner_of(wiring_.SlotOfStep(i))] >= layout_.first_grouped_step) place(i);
    }
    for (size_t i = 0; i < wiring_.steps.size(); ++i) {
      place(i);
      for (const int64_t released : released_after[i]) arena.Release(released);
    }
    layout_.arena_bytes = arena.size();
  }

  const Wiring& wiring_;
  std::vector<View> views_;
  MemoryLayout layout_;
};

}  // namespace

std::optional<MemoryLayout> PlanMemory(const Wiring& wiring, std::span<const Tensor> inputs) {
  Planner planner(wiring);
  if (!planner.InferShapes(inputs)) return std::nullopt;
  return std::move(planner).Finish();
}

}  // namespace quantize::fused
