#pragma once

#include <vector>

#include "rewriter/runtime/reference/interpreter.h"

namespace quantize::reference {

inline constexpr int kNone = -1;
// The port of the token that an instruction gives to its control edges.
inline constexpr int kControlPort = -1;

// Holds one value while the program runs. An empty tensor is a dead value, from the branch that was not taken.
struct Slot {
  // kNone for a feed.
  int producer = kNone;
  int port = 0;
  // The frame whose iterations each have a value of their own. Frames inside it can read it too.
  int frame = 0;
  // Its positions in ExecutorOptions::watched.
  std::vector<int> watches;
};

struct Instruction {
  enum class Kind { kEvaluate, kFused, kSwitch, kMerge, kEnter, kInvariant, kExit, kNextIteration, kLoopCond };

  // Inputs, then controls.
  std::vector<int> sources() const;

  Kind kind = Kind::kEvaluate;
  // For a fusion, the node of one of its values.
  const Node* node = nullptr;
  const Fusion* fusion = nullptr;
  // Slots. Only outputs that something needs have one.
  std::vector<int> inputs;
  std::vector<int> controls;
  std::vector<int> outputs;
  int frame = 0;
  // It depends on constants alone.
  bool constant = false;
};

// An instruction, or a whole loop.
struct Task {
  int instruction = kNone;
  int loop = kNone;
  // The slots that nothing reads after it.
  std::vector<int> released;
};

// Frame 0 is the graph itself, and each other one the inside of a loop.
struct Frame {
  std::string name;
  int parent = kNone;
  // One iteration, in running order.
  std::vector<Task> tasks;
  // The slots that NextIteration fills.
  std::vector<int> carried;
};

struct Program {
  std::vector<Slot> slots;
  // Each after what it reads, except from NextIteration.
  std::vector<Instruction> instructions;
  std::vector<Frame> frames;
  std::vector<int> feeds;
  std::vector<int> fetches;
};

// The instructions that the fetches and the watched values need. `fusions` must outlive the result.
absl::StatusOr<Program> CollectInstructions(const ExecutorOptions& options, const std::vector<Fusion>& fusions);

// Finds the loops of a program and fills in its frames. Constant instructions get no task.
absl::Status Schedule(Program& program);

}  // namespace quantize::reference
