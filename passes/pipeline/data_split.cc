#include "passes/pipeline/data_split.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "passes/samples/workload.h"
#include "rewriter/graph/suggestions.h"

namespace quantize {
namespace {

// The subset keeps the whole alive.
std::shared_ptr<const Dataset> SharedSubset(const std::shared_ptr<const Dataset>& whole, std::vector<int64_t> indices) {
  return {Subset(*whole, std::move(indices)).release(), [whole](const Dataset* subset) { delete subset; }};
}

// An eighth is held out. With fewer than eight samples, every one is needed for fitting.
void HoldOut(const Graph& graph, DataSplit& split) {
  const std::shared_ptr<const Dataset> all = split.fitting;
  const int64_t wanted = VerificationSampleCount(graph);
  if (all->size() < 8) {
    split.judging = {SharedSubset(all, SpreadIndices(all->size(), wanted)), "calibration samples"};
    return;
  }
  const std::vector<int64_t> held_out = SpreadIndices(all->size(), std::clamp<int64_t>(all->size() / 8, 2, wanted));
  std::vector<int64_t> rest;
  for (int64_t i = 0; i < all->size(); ++i) {
    if (!std::binary_search(held_out.begin(), held_out.end(), i)) rest.push_back(i);
  }
  split.fitting = SharedSubset(all, std::move(rest));
  split.judging = {SharedSubset(all, held_out), "held-out calibration samples"};
}

// Ranges settle after a few dozen pictures, and a large network takes long on each.
void Thin(const Graph& graph, Effort effort, DataSplit& split) {
  constexpr double kLeastSamples = 56;
  if (effort == Effort::kBest) return;
  const double affordable = std::max(1.2e11 / (1 + static_cast<double>(MultiplyAdds(graph))), kLeastSamples);
  if (affordable >= static_cast<double>(split.fitting->size())) return;
  split.note = absl::StrFormat("Calibrated on %d evenly spread samples; --effort best takes all.",
                               static_cast<int64_t>(affordable));
  split.fitting = SharedSubset(split.fitting, SpreadIndices(split.fitting->size(), static_cast<int64_t>(affordable)));
}

absl::Status CheckInputRanges(const std::vector<DataInput>& inputs, const Ranges& ranges) {
  std::vector<std::string> names;
  for (const DataInput& input : inputs) names.push_back(input.name);
  for (const auto& [name, range] : ranges) {
    if (std::count(names.begin(), names.end(), name) == 0) {
      return InvalidArgument("--input-range: '%s' is not an input; %s", name,
                             DidYouMean(name, names, "the inputs are " + absl::StrJoin(names, ", ")));
    }
    if (!(range.min < range.max)) return InvalidArgument("the --input-range of '%s' needs min < max", name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DataSplit> OpenData(const Graph& graph, const QuantizeOptions& options) {
  const std::vector<DataInput> inputs = DataInputsOf(graph);
  RETURN_IF_ERROR(CheckInputRanges(inputs, options.input_ranges));
  DataSplit split;
  if (options.calibration) {
    ASSIGN_OR_RETURN(split.fitting, options.calibration(inputs));
  }
  if (options.validation) {
    split.judging = {.source = "validation samples", .labels = options.labels};
    ASSIGN_OR_RETURN(split.judging.samples, options.validation(inputs));
  } else if (!options.labels.empty()) {
    return InvalidArgument("labels need the samples they belong to; give --validation");
  } else if (split.fitting != nullptr) {
    HoldOut(graph, split);
  } else {
    split.judging = SyntheticVerificationData(graph, options.input_ranges);
  }
  if (split.fitting != nullptr) Thin(graph, options.fit.effort, split);
  return split;
}

}  // namespace quantize
