#include "rewriter/runtime/fused/schedule.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/fused/op_steps.h"

namespace quantize::fused {
namespace {

class Scheduler {
 public:
  explicit Scheduler(const GraphReader& reader) : reader_(reader) {}

  void Cover(std::vector<Value> pending) {
    absl::flat_hash_set<Value> seen;
    while (!pending.empty()) {
      const Value value = pending.back();
      const Node* node = value.node;
      pending.pop_back();
      if (!seen.insert(value).second || reader_.IsFed(value)) continue;
      if (StepPtr step = reader_.Constant(value) == nullptr ? MatchStep(reader_, value) : nullptr) {
        pending.append_range(step->inputs);
        steps_[node] = std::move(step);
      } else if (plain_.insert(node).second) {
        has_control_flow_ |= TraitsOf(*node).control_flow;
        pending.append_range(node->inputs());
        for (const Node* control : node->control_inputs()) pending.push_back(control->output());
      }
    }
  }

  Schedule Group(const std::vector<const Node*>& order) && {
    for (const Node* node : order) {
      // A node that runs for the sake of another output gives the first as well.
      if (plain_.contains(node)) {
        AddPlain(*node);
      } else if (const auto found = steps_.find(node); found != steps_.end()) {
        AddStep(std::move(found->second));
      }
    }
    return std::move(schedule_);
  }

 private:
  // Whether the node is, or depends on, a step of the region that is still growing.
  bool FollowsOpenRegion(const Node* node) const {
    const auto found = last_region_.find(node);
    return found != last_region_.end() && found->second == schedule_.regions.size();
  }

  void AddPlain(const Node& node) {
    schedule_.read_elsewhere.insert(node.inputs().begin(), node.inputs().end());
    const auto follows = [&](const Node* source) { return FollowsOpenRegion(source); };
    if (std::any_of(node.inputs().begin(), node.inputs().end(), [&](Value input) { return follows(input.node); }) ||
        std::any_of(node.control_inputs().begin(), node.control_inputs().end(), follows)) {
      last_region_[&node] = schedule_.regions.size();
    }
  }

  bool MayJoin(const Step& step) const {
    bool continues = false, has_new_input = false;
    for (const Value input : step.inputs) {
      const bool is_new = !open_values_.contains(input);
      // A region cannot wait for a node that waits for it.
      if (is_new && FollowsOpenRegion(input.node)) return false;
      continues |= FollowsOpenRegion(input.node);
      has_new_input |= is_new;
    }
    // Only such a step is sure to lie in the region's branch and loop.
    return !has_control_flow_ || (continues && !has_new_input);
  }

  void AddStep(StepPtr step) {
    if (schedule_.regions.empty() || !MayJoin(*step)) {
      schedule_.regions.emplace_back();
      open_values_.clear();
    }
    for (const Value input : step->inputs) {
      if (open_values_.insert(input).second) schedule_.read_elsewhere.insert(input);
    }
    open_values_.insert(step->output);
    last_region_[step->output.node] = schedule_.regions.size();
    schedule_.regions.back().push_back(std::move(step));
  }

  const GraphReader& reader_;
  absl::flat_hash_map<const Node*, StepPtr> steps_;
  absl::flat_hash_set<const Node*> plain_;
  bool has_control_flow_ = false;
  Schedule schedule_;
  absl::flat_hash_set<Value> open_values_;
  // Counted from 1.
  absl::flat_hash_map<const Node*, size_t> last_region_;
};

}  // namespace

Schedule ScheduleSteps(const GraphReader& reader, const std::vector<const Node*>& order,
                       const std::vector<Value>& wanted) {
  Scheduler scheduler(reader);
  scheduler.Cover(wanted);
  return std::move(scheduler).Group(order);
}

}  // namespace quantize::fused
