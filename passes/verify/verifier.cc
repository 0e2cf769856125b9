#include "passes/verify/verifier.h"

#include <algorithm>
#include <numeric>

#include "passes/samples/synthetic.h"
#include "passes/samples/workload.h"
#include "passes/verify/compare.h"

namespace quantize {
namespace {

std::unique_ptr<Dataset> Head(const Dataset& data, int64_t count) {
  std::vector<int64_t> indices(std::min(count, data.size()));
  std::iota(indices.begin(), indices.end(), 0);
  return Subset(data, std::move(indices));
}

int64_t SamplesWithin(const Graph& graph, double multiply_adds, int64_t least, int64_t most) {
  return std::clamp(static_cast<int64_t>(multiply_adds / (1 + static_cast<double>(MultiplyAdds(graph)))), least, most);
}

}  // namespace

int64_t VerificationSampleCount(const Graph& graph) { return SamplesWithin(graph, 4e9, 3, 32); }

VerificationData SyntheticVerificationData(const Graph& graph, const Ranges& input_ranges) {
  absl::StatusOr<std::unique_ptr<Dataset>> samples =
      SyntheticDataset(graph, VerificationSampleCount(graph), input_ranges);
  if (!samples.ok()) return {.source = std::string(samples.status().message())};
  return {.samples = *std::move(samples), .source = "synthetic samples", .is_synthetic = true};
}

Verifier::Verifier(const Graph& reference, VerificationData data, const RunSettings& settings)
    : data_(std::move(data)),
      settings_(settings),
      prepared_(std::async(settings.threads == 1 ? std::launch::deferred : std::launch::async,
                           [this, &reference] { return Prepare(reference); })) {}

absl::Status Verifier::Prepare(const Graph& reference) {
  absl::Status status = Expect(reference);
  // Made-up input may well be invalid for the graph, which is no fault of the user's.
  if (status.ok() || absl::IsCancelled(status) || !data_.is_synthetic) return status;
  data_ = {.source =
               absl::StrCat("the float graph fails on synthetic input (", status.message(), "); give sample data")};
  return Expect(reference);
}

absl::Status Verifier::Expect(const Graph& reference) {
  expected_.clear();
  ExecutorOptions options = settings_.ForExecutor();
  for (const Probe& probe : FindProbes(reference)) {
    expected_.push_back({probe.name, data_.samples == nullptr ? data_.source : probe.obstacle, probe.is_squashed});
    if (expected_.back().obstacle.empty()) options.fetches.push_back(probe.value);
  }
  if (options.fetches.empty()) return absl::OkStatus();

  const int64_t on_reference = SamplesWithin(reference, 1e9, 1, 32);
  std::unique_ptr<Executor> executor;
  ASSIGN_OR_RETURN(executor, CreateReferenceExecutor(reference, options));
  bool is_on_reference = true;
  return ForEachBatch(
      reference, *data_.samples, {.should_stop = settings_.should_stop}, "running in float",
      [&](const Batch& batch, int64_t first) -> absl::Status {
        if (first >= on_reference && std::exchange(is_on_reference, false)) {
          ASSIGN_OR_RETURN(executor, CreateEngine(reference, options));
        }
        ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                         At(absl::StrCat("sample ", SourceIndex(*data_.samples, first)), executor->Run(batch.feeds)));
        auto result = results.begin();
        for (Expectation& expectation : expected_) {
          if (expectation.obstacle.empty()) expectation.batches.push_back(batch.Trim(*result++));
        }
        return absl::OkStatus();
      });
}

absl::StatusOr<Verification> Verifier::Check(const Graph& candidate, std::optional<int64_t> most_samples) const {
  // A caller may learn only on its own thread that it should stop, as Python does of Ctrl-C.
  do {
    RETURN_IF_ERROR(settings_.CheckStop());
  } while (prepared_.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  RETURN_IF_ERROR(At("running the float graph", prepared_.get()));
  Verification verification{.source = data_.source};
  const std::vector<Probe> probes = FindProbes(candidate);
  ExecutorOptions options = settings_.ForExecutor();
  std::vector<std::pair<const Expectation*, size_t>> compared;
  for (const Expectation& expectation : expected_) {
    const auto twin =
        std::find_if(probes.begin(), probes.end(), [&](const Probe& probe) { return probe.name == expectation.name; });
    // An inner probe may have been simplified away; the outputs are always there.
    if (twin == probes.end()) continue;
    if (expectation.obstacle.empty() && twin->value) {
      compared.emplace_back(&expectation, verification.comparisons.size());
      options.fetches.push_back(twin->value);
    }
    verification.comparisons.push_back(
        {.name = expectation.name, .unverified = twin->value ? expectation.obstacle : twin->obstacle});
  }
  if (compared.empty()) return verification;

  int64_t count = data_.samples->size();
  if (most_samples) {
    // Whole batches, so that they line up with the expected ones.
    ASSIGN_OR_RETURN(const Batch first, ReadBatch(candidate, *data_.samples, 0, 1));
    count = std::min(count, (*most_samples + first.samples - 1) / first.samples * first.samples);
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> engine, CreateEngine(candidate, options));
  RunSettings settings = settings_;
  if (most_samples) settings.progress = nullptr;
  ASSIGN_OR_RETURN(
      const BatchResults results,
      At("running the result", RunBatches(candidate, *engine, *Head(*data_.samples, count), settings, "verifying")));
  verification.samples = count;
  for (size_t i = 0; i < compared.size(); ++i) {
    const Expectation& expectation = *compared[i].first;
    Comparison& comparison = verification.comparisons[compared[i].second];
    comparison = Compare(expectation.name, expectation.batches, results[i]);
    comparison.is_squashed = expectation.is_squashed;
  }
  if (!data_.labels.empty() && !most_samples) {
    Top1& top1 = verification.top1.emplace();
    ASSIGN_OR_RETURN(top1.reference_percent, Top1Percent(compared[0].first->batches, data_.labels));
    ASSIGN_OR_RETURN(top1.candidate_percent, Top1Percent(results[0], data_.labels));
  }
  return verification;
}

}  // namespace quantize
