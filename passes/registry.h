#pragma once

#include <string>
#include <vector>

#include "passes/quantize.h"

namespace quantize {

struct PassDescription {
  std::string name;
  std::string summary;
};

// Everything that a pipeline may name, in the order of a full conversion.
std::vector<PassDescription> ListPasses();

using Pipeline = std::vector<std::string>;

// Takes names separated by white space or commas; `#` starts a comment.
absl::StatusOr<Pipeline> ParsePipeline(absl::string_view text, std::span<const UserPass> user_passes = {});

// What the passes work from. With neither samples nor pinned ranges, insert_fake_quant quantizes only weights.
struct PipelineData {
  const Dataset* calibration = nullptr;
  FitOptions fit;
  std::span<const UserPass> user_passes;
};

// A graph that has no outputs yet gets its Placeholders as inputs and its unread nodes as outputs.
absl::Status RunPipeline(const Pipeline& pipeline, Graph& graph, PassContext& context, const PipelineData& data = {});

// Runs a pipeline on a model and serializes the result. If it starts with `to_inference`, or the options name inputs or
// outputs, it works on the inference graph; otherwise on the whole graph, and a MetaGraphDef stays one.
absl::StatusOr<Quantized> Transform(const Model& model, const Pipeline& pipeline, const QuantizeOptions& options = {});

}  // namespace quantize
