#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/inference/to_inference.h"
#include "passes/pipeline/report.h"

namespace quantize {

struct Inspection {
  std::string format;
  // Of the file as it is.
  int nodes = 0;
  int functions = 0;
  int variables = 0;
  std::map<std::string, int> ops;

  // Of its inference graph. If there is none, `problem` says why.
  std::string problem;
  std::vector<TensorReport> inputs;
  std::vector<TensorReport> outputs;
  std::vector<std::string> notes;
  int integer_layers = 0;
  int float_layers = 0;
  int fake_quant_nodes = 0;
  int64_t constant_bytes = 0;
  int64_t multiply_adds = 0;
  // Ops that the outputs need and that cannot be executed.
  std::map<std::string, int> unknown_ops;
};

// Needs no checkpoint. Fails only for a graph that is malformed, or options that do not fit it.
absl::StatusOr<Inspection> Inspect(const Model& model, const InferenceOptions& options = {});

// The model's graph as it is in the file, one node per line, with types.
absl::StatusOr<std::string> PrintModel(const Model& model);

}  // namespace quantize
