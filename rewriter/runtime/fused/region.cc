#include "rewriter/runtime/fused/region.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "quant_kernels/stopwatch.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/fused/fusions.h"

namespace quantize::fused {
namespace {

constexpr int64_t kSmallestRecycled = 128 << 10;
constexpr size_t kMostRecycled = 8;

Wiring Wire(std::vector<StepPtr> steps) {
  Wiring wiring;
  absl::flat_hash_map<Value, int> slots;
  const auto add_slot = [&](Value value) {
    slots[value] = static_cast<int>(wiring.values.size());
    wiring.values.push_back(value);
  };
  for (const StepPtr& step : steps) {
    for (const Value input : step->inputs) {
      if (!slots.contains(input)) add_slot(input);
    }
    slots[step->output] = -1;
  }
  wiring.input_count = static_cast<int>(wiring.values.size());
  for (const StepPtr& step : steps) {
    std::vector<int>& inputs = wiring.step_inputs.emplace_back();
    for (const Value input : step->inputs) inputs.push_back(slots[input]);
    add_slot(step->output);
  }
  wiring.steps = std::move(steps);
  return wiring;
}

// Adds `root`, and whatever it needs, to `known`.
absl::Status EvaluateNodes(const GraphReader& reader, Value root, absl::flat_hash_map<Value, Tensor>& known) {
  for (std::vector<Value> pending = {root}; !pending.empty();) {
    const Value value = pending.back();
    if (const Tensor* constant = reader.Constant(value)) known[value] = *constant;
    if (known.contains(value)) {
      pending.pop_back();
      continue;
    }
    std::vector<Tensor> operands;
    for (const Value input : value.node->inputs()) {
      known.contains(input) ? operands.push_back(known[input]) : pending.push_back(input);
    }
    if (pending.back() != value) continue;
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, Evaluate(*value.node, operands));
    known[value] = results[value.port];
  }
  return absl::OkStatus();
}

}  // namespace

Machine::Machine(const kernels::KernelSet& kernels, int threads)
    : pool(threads), team{kernels::Context(kernels, &pool)} {
  for (int i = 0; i < pool.threads(); ++i) solo.push_back({kernels::Context(kernels)});
}

Tensor Machine::NewTensor(DType dtype, const Dims& dims) {
  const int64_t bytes = NumElements(dims) * static_cast<int64_t>(SizeOf(dtype));
  if (bytes < kSmallestRecycled) return Tensor::Uninitialized(dtype, dims);
  auto free =
      std::find_if(recycled.begin(), recycled.end(), [](const auto& buffer) { return buffer.use_count() == 1; });
  if (free == recycled.end()) {
    if (recycled.size() == kMostRecycled) return Tensor::Uninitialized(dtype, dims);
    free = recycled.insert(free, std::make_shared<kernels::Buffer>());
  }
  return Tensor(dtype, dims, std::shared_ptr<void>(*free, (*free)->Reserve(bytes)));
}

Region::Region(std::vector<StepPtr> steps, const absl::flat_hash_set<Value>& needed,
               const absl::flat_hash_set<Value>& watched, const GraphReader& reader, Machine& machine)
    : reader_(reader), machine_(machine) {
  absl::flat_hash_set<Value> exposed;
  for (const StepPtr& step : steps) {
    if (needed.contains(step->output) || watched.contains(step->output)) exposed.insert(step->output);
  }
  FuseSteps(steps, exposed);
  for (const StepPtr& step : steps) step->Prepare(machine.team.context.kernels(), machine.weights);
  wiring_ = Wire(std::move(steps));
  for (int slot = 0; slot < static_cast<int>(wiring_.values.size()); ++slot) {
    const Value value = wiring_.values[slot];
    const bool computed = slot >= wiring_.input_count;
    wiring_.constant.push_back(!computed && (reader.Constant(value) != nullptr || IsParameter(value.dtype())));
    wiring_.watched.push_back(computed && watched.contains(value));
    if (computed && needed.contains(value)) wiring_.outputs.push_back(slot);
  }
  tensors_.resize(wiring_.values.size());
}

std::vector<Value> Region::outputs() const {
  std::vector<Value> values;
  for (const int slot : wiring_.outputs) values.push_back(wiring_.values[slot]);
  return values;
}

std::vector<Value> Region::watched() const {
  std::vector<Value> values;
  for (size_t slot = 0; slot < wiring_.values.size(); ++slot) {
    if (wiring_.watched[slot]) values.push_back(wiring_.values[slot]);
  }
  return values;
}

void Region::Replan(std::span<const Tensor> inputs) {
  const auto same = [](const Tensor& input, const Tensor& planned) {
    return input.dtype() == planned.dtype() && input.dims() == planned.dims() &&
           (!IsParameter(input.dtype()) || input == planned);
  };
  if (std::equal(inputs.begin(), inputs.end(), planned_inputs_.begin(), planned_inputs_.end(), same)) return;
  planned_inputs_.clear();
  for (const Tensor& input : inputs) {
    planned_inputs_.push_back(IsParameter(input.dtype()) ? input.Clone()
                                                         : Tensor(input.dtype(), input.dims(), nullptr));
  }
  layout_ = PlanMemory(wiring_, inputs);
  if (!layout_) return;
  Frame frame;
  for (const MemoryLayout::Slot& slot : layout_->slots) frame.views.push_back({slot.dims, nullptr, slot.row_stride});
  frames_.assign(machine_.solo.size(), frame);
}

void Region::Bind(Frame& frame, uint8_t* arena, kernels::Range samples, int64_t group_begin) const {
  const bool sliced = layout_->batch > 1;
  for (size_t i = 0; i < frame.views.size(); ++i) {
    const MemoryLayout::Slot& slot = layout_->slots[i];
    View& view = frame.views[i];
    if (sliced && !wiring_.constant[i]) view.dims[0] = samples.size();
    if (const MemoryLayout::Slot& owner = layout_->slots[slot.owner]; owner.arena_offset) {
      view.data = arena + *owner.arena_offset + (samples.begin - group_begin) * owner.sample_bytes + slot.offset;
      continue;
    }
    const Tensor& tensor = tensors_[slot.owner];
    const int64_t skipped = wiring_.constant[slot.owner] ? 0 : tensor.byte_size() / layout_->batch * samples.begin;
    view.data = const_cast<uint8_t*>(tensor.data<uint8_t>()) + skipped + slot.offset;
  }
}

void Region::RunSlices(kernels::Range samples, Machine::Worker& worker, Frame& frame, Watcher watcher,
                       StepProfile* rows) const {
  uint8_t* arena = worker.arena.Reserve(layout_->arena_bytes);
  for (int64_t begin = samples.begin; begin < samples.end; begin += layout_->group) {
    const int64_t end = std::min(begin + layout_->group, samples.end);
    for (int64_t first = begin; first < end && layout_->first_grouped_step > 0; first += layout_->slice) {
      Bind(frame, arena, {first, std::min(first + layout_->slice, end)}, begin);
      RunSteps(0, layout_->first_grouped_step, worker.context, frame, watcher, rows);
    }
    Bind(frame, arena, {begin, end}, begin);
    RunSteps(layout_->first_grouped_step, wiring_.steps.size(), worker.context, frame, watcher, rows);
  }
}

void Region::RunSteps(size_t begin, size_t end, kernels::Context& context, Frame& frame, Watcher watcher,
                      StepProfile* rows) const {
  for (size_t i = begin; i < end; ++i) {
    const Step& step = *wiring_.steps[i];
    const View& out = frame.views[wiring_.SlotOfStep(i)];
    frame.operands.clear();
    for (const int slot : wiring_.step_inputs[i]) frame.operands.push_back(&frame.views[slot]);
    if (rows == nullptr) {
      step.Run(context, frame.operands, out);
    } else {
      const kernels::Stopwatch stopwatch;
      step.Run(context, frame.operands, out);
      rows[i].seconds += stopwatch.seconds();
      rows[i].multiply_adds += step.MultiplyAdds(frame.operands, out);
    }
    if (wiring_.watched[wiring_.SlotOfStep(i)]) {
      watcher(step.output,
              Tensor(step.output.dtype(), out.dims, std::shared_ptr<void>(std::shared_ptr<void>(), out.data)));
    }
  }
}

absl::StatusOr<std::vector<Tensor>> Region::Run(std::span<const Tensor> inputs, Watcher watcher,
                                                std::vector<StepProfile>* profile) {
  Replan(inputs);
  if (!layout_) return RunNodes(inputs, watcher, profile);
  std::copy(inputs.begin(), inputs.end(), tensors_.begin());
  std::vector<Tensor> results;
  for (const int slot : wiring_.outputs) {
    const MemoryLayout::Slot& place = layout_->slots[slot];
    Tensor& owner = tensors_[place.owner];
    if (owner.size() == 0) owner = machine_.NewTensor(wiring_.values[slot].dtype(), place.dims);
    results.push_back(owner.Reshaped(place.dims));
  }

  // Threads that take whole slices never wait for each other. They share what does not divide evenly.
  const int64_t threads = machine_.pool.threads();
  const int64_t each =
      threads > 1 && profile == nullptr ? layout_->batch / (threads * layout_->slice) * layout_->slice : 0;
  machine_.pool.Share(each > 0 ? threads : 0, [&](int64_t t) {
    RunSlices({t * each, (t + 1) * each}, machine_.solo[t], frames_[t], watcher, nullptr);
  });
  StepProfile* rows = nullptr;
  if (profile != nullptr) {
    for (const StepPtr& step : wiring_.steps) profile->push_back({step->output.node->name(), step->kind(), true});
    rows = &*(profile->end() - static_cast<int64_t>(wiring_.steps.size()));
  }
  const kernels::Range rest = {threads * each, layout_->batch};
  RunSlices(rest, machine_.team, frames_[0], watcher, rows);

  std::fill_n(tensors_.begin(), inputs.size(), Tensor());
  for (const int slot : wiring_.outputs) tensors_[layout_->slots[slot].owner] = Tensor();
  return results;
}

absl::StatusOr<std::vector<Tensor>> Region::RunNodes(std::span<const Tensor> inputs, Watcher watcher,
                                                     std::vector<StepProfile>* profile) const {
  const kernels::Stopwatch stopwatch;
  absl::flat_hash_map<Value, Tensor> known;
  for (size_t i = 0; i < inputs.size(); ++i) known[wiring_.values[i]] = inputs[i];
  for (const Value value : watched()) {
    RETURN_IF_ERROR(EvaluateNodes(reader_, value, known));
    watcher(value, known[value]);
  }
  std::vector<Tensor> results;
  for (const Value output : outputs()) {
    RETURN_IF_ERROR(EvaluateNodes(reader_, output, known));
    results.push_back(known[output]);
  }
  if (profile != nullptr)
    profile->push_back({wiring_.values.back().node->name(), "unfused", false, 0, stopwatch.seconds()});
  return results;
}

}  // namespace quantize::fused
