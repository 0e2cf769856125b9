#include "rewriter/runtime/reference/program.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "rewriter/graph/loop_ops.h"
#include "rewriter/ops/ops.h"

namespace quantize::reference {
namespace {

using Kind = Instruction::Kind;

absl::StatusOr<Kind> KindOf(const Node& node) {
  const OpTraits traits = TraitsOf(node);
  if (traits.evaluable) return Kind::kEvaluate;
  if (node.IsAnyOf({"Placeholder", "PlaceholderV2", "_Arg"}))
    return InvalidArgument("%s is needed but not fed", node.label());
  if (!traits.control_flow) return Unsupported("%s: this op cannot be evaluated", node.label());
  const bool is_switch = node.IsAnyOf({"Switch", "RefSwitch"});
  if (IsMerge(node)) return Kind::kMerge;
  if (node.num_inputs() != (is_switch ? 2 : 1))
    return InvalidArgument("%s has %d inputs", node.label(), node.num_inputs());
  if (is_switch) return Kind::kSwitch;
  if (node.IsAnyOf({"Enter", "RefEnter"})) return node.attr<bool>("is_constant") ? Kind::kInvariant : Kind::kEnter;
  if (node.IsAnyOf({"Exit", "RefExit"})) return Kind::kExit;
  return node.Is("LoopCond") ? Kind::kLoopCond : Kind::kNextIteration;
}

// Walks back from the wanted values. Instructions are numbered as they are found, and sorted at the end.
class Collector {
 public:
  Collector(const ExecutorOptions& options, const std::vector<Fusion>& fusions) : options_(options) {
    for (const Fusion& fusion : fusions) {
      for (int port = 0; port < std::ssize(fusion.outputs); ++port) fused_[fusion.outputs[port]] = {&fusion, port};
      for (const Node* node : fusion.nodes) fused_[node->output(kControlPort)] = {&fusion, kControlPort};
      for (const Value value : fusion.watched) shown_by_[value] = &fusion;
    }
  }

  absl::StatusOr<Program> Collect() && {
    for (const Value value : options_.feeds) {
      program_.feeds.push_back(AddSlot(kNone, 0));
      slot_of_[value] = program_.feeds.back();
      fed_nodes_.insert(value.node);
    }
    std::vector<int> roots;
    for (int index = 0; index < std::ssize(options_.watched); ++index) {
      const Value value = options_.watched[index];
      if (const auto fusion = shown_by_.find(value); fusion != shown_by_.end()) {
        roots.push_back(InstructionFor(*value.node, fusion->second));
      } else {
        const int slot = SlotFor(value);
        program_.slots[slot].watches.push_back(index);
        roots.push_back(program_.slots[slot].producer);
      }
    }
    for (const Value value : options_.fetches) {
      program_.fetches.push_back(SlotFor(value));
      roots.push_back(program_.slots[program_.fetches.back()].producer);
    }
    for (size_t index = 0; index < program_.instructions.size(); ++index) RETURN_IF_ERROR(Link(index));
    Reorder(PostOrder(std::move(roots)));
    MarkConstants();
    return std::move(program_);
  }

 private:
  int AddSlot(int producer, int port) {
    const int slot = static_cast<int>(program_.slots.size());
    program_.slots.push_back({producer, port});
    if (producer != kNone) program_.instructions[producer].outputs.push_back(slot);
    return slot;
  }

  int InstructionFor(const Node& node, const Fusion* fusion) {
    const void* key = fusion != nullptr ? static_cast<const void*>(fusion) : &node;
    const auto [entry, is_new] = instruction_of_.emplace(key, program_.instructions.size());
    if (is_new) program_.instructions.push_back({.node = &node, .fusion = fusion});
    return entry->second;
  }

  int SlotFor(Value value) {
    if (const auto found = slot_of_.find(value); found != slot_of_.end()) return found->second;
    const auto fused = fused_.find(value);
    const auto [fusion, port] = fused != fused_.end() ? fused->second : FusedPort{nullptr, value.port};
    return slot_of_[value] = AddSlot(InstructionFor(*value.node, fusion), port);
  }

  absl::Status Link(size_t index) {
    const Node& node = *program_.instructions[index].node;
    const Fusion* fusion = program_.instructions[index].fusion;
    ASSIGN_OR_RETURN(const Kind kind, fusion != nullptr ? Kind::kFused : KindOf(node));
    std::vector<int> inputs, controls;
    for (const Value input : fusion != nullptr ? fusion->inputs : node.inputs()) inputs.push_back(SlotFor(input));
    for (const Node* member : fusion != nullptr ? fusion->nodes : std::vector{&node}) {
      for (const Node* source : member->control_inputs()) {
        const auto fused = fused_.find(source->output(kControlPort));
        if (fed_nodes_.contains(source) || (fused != fused_.end() && fused->second.first == fusion)) continue;
        controls.push_back(SlotFor(source->output(kControlPort)));
      }
    }
    Instruction& instruction = program_.instructions[index];
    instruction.kind = kind;
    instruction.inputs = std::move(inputs);
    instruction.controls = std::move(controls);
    return absl::OkStatus();
  }

  // Depth first, which keeps few tensors alive at a time.
  std::vector<int> PostOrder(std::vector<int> roots) const {
    std::vector<int> order;
    std::vector<bool> seen(program_.instructions.size());
    std::vector<std::pair<int, bool>> stack;
    for (size_t next = 0; next < roots.size(); ++next) {
      for (stack.emplace_back(roots[next], false); !stack.empty();) {
        const auto [index, finished] = stack.back();
        stack.pop_back();
        if (finished) order.push_back(index);
        if (index == kNone || seen[index]) continue;
        seen[index] = true;
        stack.emplace_back(index, true);
        const std::vector<int> sources = program_.instructions[index].sources();
        for (const int slot : std::views::reverse(sources)) {
          const int producer = program_.slots[slot].producer;
          if (producer != kNone && program_.instructions[producer].kind == Kind::kNextIteration) {
            roots.push_back(producer);
          } else {
            stack.emplace_back(producer, false);
          }
        }
      }
    }
    return order;
  }

  void Reorder(const std::vector<int>& order) {
    std::vector<Instruction> sorted;
    for (const int index : order) {
      for (const int slot : program_.instructions[index].outputs) program_.slots[slot].producer = std::ssize(sorted);
      sorted.push_back(std::move(program_.instructions[index]));
    }
    program_.instructions = std::move(sorted);
  }

  void MarkConstants() {
    const auto is_constant = [&](int slot) {
      const int producer = program_.slots[slot].producer;
      return producer != kNone && program_.instructions[producer].constant;
    };
    for (Instruction& instruction : program_.instructions) {
      const std::vector<int> sources = instruction.sources();
      instruction.constant = instruction.kind == Kind::kEvaluate && !TraitsOf(*instruction.node).stateful &&
                             std::all_of(sources.begin(), sources.end(), is_constant);
    }
  }

  using FusedPort = std::pair<const Fusion*, int>;

  const ExecutorOptions& options_;
  Program program_;
  absl::flat_hash_map<Value, FusedPort> fused_;
  absl::flat_hash_map<Value, const Fusion*> shown_by_;
  absl::flat_hash_map<Value, int> slot_of_;
  absl::flat_hash_map<const void*, int> instruction_of_;
  absl::flat_hash_set<const Node*> fed_nodes_;
};

}  // namespace

std::vector<int> Instruction::sources() const {
  std::vector<int> all = inputs;
  all.append_range(controls);
  return all;
}

absl::StatusOr<Program> CollectInstructions(const ExecutorOptions& options, const std::vector<Fusion>& fusions) {
  return Collector(options, fusions).Collect();
}

}  // namespace quantize::reference
