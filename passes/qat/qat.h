#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/quantize.h"

namespace quantize {

struct QatOptions {
  // The checkpoint, and the inputs and outputs that the model will be exported with.
  InferenceOptions inference;

  // From 2 to 8.
  int weight_bits = 8;
  // What the trained model will be exported to.
  Target target = Target::kEightbit;
  // Both count training steps from the rewrite on. Until the first, the graph computes in float and learns ranges.
  int64_t quant_delay = 0;
  // From this step on, BatchNorm normalizes with its moving statistics and leaves them alone.
  std::optional<int64_t> freeze_bn_delay;

  // Globs over node names. If `include` is not empty, only the layers that match it are quantized.
  std::vector<std::string> include;
  std::vector<std::string> keep_float;

  // Samples from which the activation ranges start. Without them they start from the first training batch.
  DataSource calibration;
  RunSettings run;
};

struct QatResult {
  Graph graph;
  // Absent if the model is a GraphDef without a checkpoint.
  std::optional<MetaInfo> meta;
  // The old and new variables, and the name to save them under. Both are empty if the model has no checkpoint.
  std::map<std::string, Tensor> variables;
  std::string checkpoint_name;

  // What this rewrite added.
  int weight_quantizers = 0;
  int activation_quantizers = 0;
  // What was chosen or left out, one sentence each.
  std::vector<std::string> notes;
};

// Rewrites a training graph so that its own train op trains it quantization-aware; see docs/qat.md.
absl::StatusOr<QatResult> MakeQuantizationAware(const Model& model, const QatOptions& options = {});

// Writes graph.pbtxt, and the .meta file and checkpoint if the result has them, all or nothing.
absl::Status WriteTrainingFolder(const QatResult& result, const std::filesystem::path& folder);

}  // namespace quantize
