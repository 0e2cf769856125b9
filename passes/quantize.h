#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "passes/inference/to_inference.h"
#include "passes/pipeline/report.h"
#include "passes/quantize/fit.h"
#include "passes/targets/write_options.h"

namespace quantize {

// Opens samples once the model's inputs are known.
using DataSource = std::function<absl::StatusOr<std::unique_ptr<Dataset>>(const std::vector<DataInput>& inputs)>;

// A pass of the caller's own. It is given what a PassFunction is given, and its result is checked in the same way.
struct UserPass {
  std::string name;
  std::function<absl::StatusOr<bool>(Graph& graph, PassContext& context)> run;
};

struct QuantizeOptions {
  InferenceOptions inference;
  Target target = Target::kEightbit;
  WriteOptions write;
  // Quantize() runs them in order on the simplified float graph; Transform() where its pipeline names them.
  std::vector<UserPass> user_passes;

  // Without it, and where the graph has learned none, ranges are found at run time.
  DataSource calibration;
  // By input name, for made-up samples.
  Ranges input_ranges;
  FitOptions fit;
  // Shell patterns for the names of nodes that stay in float.
  std::vector<std::string> keep_float;

  // By default, some calibration samples are held out for verification.
  DataSource validation;
  // The class of each validation sample.
  std::vector<int64_t> labels;
  double min_sqnr_db = 12;
  // In percentage points; applies if there are labels.
  double max_top1_loss = 1;
  // Forbids the guard to keep harmful layers in float.
  bool all_integer = false;

  // If set, Quantize() measures every layer and passes the report here as JSON, also when verification fails. The
  // result's bytes do not depend on it. See passes/report.h.
  std::function<absl::Status(const std::string& json)> report;
};

struct Quantized {
  // A file of the target's format.
  std::string bytes;
  Report report;
  ActivationRanges ranges;
};

// The code of the failure that says a result is too far from its source. Any other failure is one of the input.
inline constexpr absl::StatusCode kVerificationFailed = absl::StatusCode::kAborted;

// Takes a model from training graph to verified bytes.
absl::StatusOr<Quantized> Quantize(const Model& model, const QuantizeOptions& options = {});

// Compares two models as Quantize() compares its result with its source, on `options.validation` or else on made-up
// samples. Inputs and outputs are those of `candidate` unless the options name them.
absl::StatusOr<Verification> Verify(const Model& reference, const Model& candidate,
                                    const QuantizeOptions& options = {});

// OK, or kVerificationFailed with what fell short.
absl::Status Judge(const Verification& verification, const QuantizeOptions& options);

}  // namespace quantize
