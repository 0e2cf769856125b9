#pragma once

#include <string>
#include <vector>

#include "rewriter/ops/call.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/signature.h"

namespace quantize::ops {

using OpFunction = absl::Status (*)(Call&);

enum OpFlags : unsigned {
  kStateful = 1,
  // It infers types and has no evaluation.
  kTypesOnly = 2,
  kControlFlow = 4,
  // Its output shapes say which elements of its inputs it copies where, so known elements stay known.
  kCopies = 8,
};

// A line of a family's table.
struct OpDef {
  // The ops that share this definition, separated by spaces.
  const char* names;
  // See Signature.
  const char* inputs;
  OpFunction function;
  QuantRole role = QuantRole::kFloat;
  unsigned flags = 0;
};

using OpTable = std::vector<OpDef>;

struct RegisteredOp {
  std::string name;
  const char* family;
  OpDef def;
  Signature signature;
};

// By family, in the order of their tables.
const std::vector<RegisteredOp>& AllOps();
// Null for an unknown op.
const RegisteredOp* FindOp(absl::string_view name);

// One for each file in families/.
OpTable AudioOps();
OpTable BinaryOps();
OpTable ControlFlowOps();
OpTable ConvolutionOps();
OpTable DetectionOps();
OpTable EightbitOps();
OpTable FakeQuantOps();
OpTable GatherOps();
OpTable JoiningOps();
OpTable MatrixOps();
OpTable NormalizationOps();
OpTable PaddingOps();
OpTable PoolingOps();
OpTable QuantizeOps();
OpTable RecurrentOps();
OpTable ReductionOps();
OpTable ReshapingOps();
OpTable ResizingOps();
OpTable SlicingOps();
OpTable SourceOps();
OpTable TensorArrayOps();
OpTable TensorListOps();
OpTable TrainingOps();
OpTable UnaryOps();

}  // namespace quantize::ops
