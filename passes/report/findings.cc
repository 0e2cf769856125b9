#include "passes/report/findings.h"

#include <algorithm>

#include "passes/verify/verifier.h"

namespace quantize {

absl::StatusOr<Findings> Examine(const Conversion& conversion) {
  Findings findings{FindSteps(conversion.graph, conversion.fake_quant, conversion.summary)};
  findings.measurements.resize(findings.steps.size());
  const Target target = conversion.options.target;
  if (target == Target::kFloat ||
      std::none_of(findings.steps.begin(), findings.steps.end(), std::mem_fn(&ReportStep::adds_error))) {
    findings.obstacle = "nothing was quantized";
  } else if (conversion.samples == nullptr || conversion.graph.inputs().empty()) {
    findings.obstacle = "there are no samples to run";
  } else {
    const std::unique_ptr<Dataset> data = Subset(
        *conversion.samples, SpreadIndices(conversion.samples->size(), VerificationSampleCount(conversion.graph)));
    absl::StatusOr<std::vector<StepMeasurement>> measured =
        MeasureSteps(conversion.graph, conversion.fake_quant, findings.steps, target == Target::kEightbit, *data,
                     conversion.options.fit.run);
    if (absl::IsCancelled(measured.status())) return measured.status();
    findings.obstacle = std::string(measured.status().message());
    if (!measured.ok()) return findings;
    findings.measurements = *std::move(measured);
    findings.samples = data->size();
  }
  return findings;
}

}  // namespace quantize
