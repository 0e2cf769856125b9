#include <map>
#include <queue>

#include "rewriter/graph/limits.h"
#include "rewriter/runtime/reference/program.h"

namespace quantize::reference {
namespace {

using Kind = Instruction::Kind;

bool IsWithin(const Program& program, int inner, int outer) {
  while (inner != kNone && inner != outer) inner = program.frames[inner].parent;
  return inner == outer;
}

int DepthOf(const Program& program, int frame) {
  int depth = 0;
  for (; frame != 0; frame = program.frames[frame].parent) ++depth;
  return depth;
}

bool IsCarried(const Program& program, int slot) {
  const int producer = program.slots[slot].producer;
  return producer != kNone && program.instructions[producer].kind == Kind::kNextIteration;
}

// An instruction runs in the innermost frame that it reads from. Since constants belong to no loop, the parent of a
// loop is known only after all its Enter nodes, so this repeats while it returns true.
absl::StatusOr<bool> PlaceInFrames(Program& program, std::map<std::string, int>& loops) {
  bool moved = false;
  for (Instruction& instruction : program.instructions) {
    int frame = 0;
    for (const int slot : instruction.sources()) {
      const int source = program.slots[slot].frame;
      if (!IsCarried(program, slot) && IsWithin(program, source, frame)) frame = source;
    }
    if (instruction.kind == Kind::kEnter || instruction.kind == Kind::kInvariant) {
      const auto [loop, is_new] =
          loops.emplace(instruction.node->attr<std::string>("frame_name"), program.frames.size());
      if (is_new) program.frames.push_back({loop->first, 0});
      if (IsWithin(program, frame, loop->second) || DepthOf(program, frame) >= limits::kLoopNesting) {
        return InvalidArgument("%s: its loop lies inside itself or is nested too deeply; the limit is %d levels",
                               instruction.node->label(), limits::kLoopNesting);
      }
      int& parent = program.frames[loop->second].parent;
      if (frame != parent && IsWithin(program, frame, parent)) {
        parent = frame;
        moved |= !is_new;
      }
      frame = loop->second;
    }
    instruction.frame = frame;
    if (instruction.kind == Kind::kExit && frame != 0) frame = program.frames[frame].parent;
    for (const int slot : instruction.outputs) program.slots[slot].frame = frame;
  }
  return moved;
}

// NextIteration belongs to the loop of its Merge, whatever it reads.
void CloseLoops(Program& program) {
  for (const Instruction& merge : program.instructions) {
    for (const int slot : merge.sources()) {
      if (!IsCarried(program, slot)) continue;
      program.instructions[program.slots[slot].producer].frame = program.slots[slot].frame = merge.frame;
      program.frames[merge.frame].carried.push_back(slot);
    }
  }
}

// Orders the tasks of all frames. Tasks are numbered as the instructions are, and then as the frames.
class Scheduler {
 public:
  explicit Scheduler(Program& program)
      : program_(program),
        first_loop_(static_cast<int>(program.instructions.size())),
        tasks_(first_loop_ + program.frames.size()) {}

  absl::Status Run() {
    for (int index = first_loop_ - 1; index >= 0; --index) RETURN_IF_ERROR(AddEdges(index));
    std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> ready;
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (tasks_[task].waiting == 0) ready.emplace(tasks_[task].rank, task);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top().second);
      ready.pop();
      for (const int next : tasks_[order.back()].successors) {
        if (--tasks_[next].waiting == 0) ready.emplace(tasks_[next].rank, next);
      }
    }
    for (const Pending& task : tasks_) {
      if (task.waiting > 0)
        return InvalidArgument("%s depends on a cycle", program_.instructions[task.rank].node->label());
    }
    Emit(order);
    return absl::OkStatus();
  }

 private:
  struct Pending {
    // Its first instruction.
    int rank = 0;
    int waiting = 0;
    std::vector<int> successors;
    // The slots of its frame that it reads or writes.
    std::vector<int> touched;
  };

  // The task of `frame` that holds an instruction, or kNone.
  int TaskIn(int frame, int index) const {
    int task = index;
    for (int inner = program_.instructions[index].frame; inner != frame; inner = program_.frames[inner].parent) {
      if (inner == 0) return kNone;
      task = first_loop_ + inner;
    }
    return task;
  }

  absl::Status AddEdges(int index) {
    const Instruction& instruction = program_.instructions[index];
    tasks_[index].rank = tasks_[first_loop_ + instruction.frame].rank = index;
    for (const int slot : instruction.sources()) {
      const Slot& source = program_.slots[slot];
      const int reader = TaskIn(source.frame, index);
      if (reader == kNone)
        return InvalidArgument("%s reads a value from inside another loop", instruction.node->label());
      if (source.producer == kNone || IsCarried(program_, slot)) continue;
      tasks_[TaskIn(source.frame, source.producer)].successors.push_back(reader);
      ++tasks_[reader].waiting;
      tasks_[reader].touched.push_back(slot);
    }
    for (const int slot : instruction.outputs) {
      if (!IsCarried(program_, slot)) tasks_[TaskIn(program_.slots[slot].frame, index)].touched.push_back(slot);
    }
    return absl::OkStatus();
  }

  void Emit(const std::vector<int>& order) {
    std::vector<int> last_task(program_.slots.size(), kNone);
    for (const int task : order) {
      for (const int slot : tasks_[task].touched) last_task[slot] = task;
    }
    for (const int slot : program_.fetches) last_task[slot] = kNone;
    for (const int task : order) {
      const bool is_loop = task >= first_loop_;
      if (is_loop ? task == first_loop_ : program_.instructions[task].constant) continue;
      const int frame = is_loop ? program_.frames[task - first_loop_].parent : program_.instructions[task].frame;
      Task emitted{is_loop ? kNone : task, is_loop ? task - first_loop_ : kNone};
      for (const int slot : tasks_[task].touched) {
        if (last_task[slot] == task) emitted.released.push_back(slot);
      }
      program_.frames[frame].tasks.push_back(std::move(emitted));
    }
  }

  Program& program_;
  const int first_loop_;
  std::vector<Pending> tasks_;
};

}  // namespace

absl::Status Schedule(Program& program) {
  program.frames.resize(1);
  std::map<std::string, int> loops;
  for (bool moved = true; moved;) {
    ASSIGN_OR_RETURN(moved, PlaceInFrames(program, loops));
  }
  CloseLoops(program);
  for (const int slot : program.fetches) {
    if (program.slots[slot].frame == 0) continue;
    return InvalidArgument("%s lies inside a loop and cannot be fetched",
                           program.instructions[program.slots[slot].producer].node->label());
  }
  return Scheduler(program).Run();
}

}  // namespace quantize::reference
