#pragma once

#include "cli/arguments.h"
#include "passes/execute.h"

// What the commands do with a model, less their printing. The Python package calls these too, and may name no output.
namespace quantize::cli {

absl::StatusOr<Quantized> Convert(const Model& model, const Arguments& arguments);
absl::StatusOr<Quantized> ApplyPasses(const Model& model, const Arguments& arguments);
absl::StatusOr<QatResult> RewriteForTraining(const Model& model, const Arguments& arguments);
absl::StatusOr<NamedTensors> Run(const Model& model, const Arguments& arguments);
absl::StatusOr<BenchResult> Bench(const Model& model, const Arguments& arguments);

}  // namespace quantize::cli
