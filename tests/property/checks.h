#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/quantize.h"
#include "rewriter/runtime/executor.h"
#include "tests/property/random_graph.h"

namespace quantize::property {

// The outputs of each trial.
using Results = std::vector<std::vector<Tensor>>;

// Fails the running test for each graph that `check` rejects. $QUANTIZE_SEEDS, as FIRST:COUNT, chooses the graphs.
void ForEachGraph(absl::FunctionRef<absl::Status(const RandomGraph&)> check);

// Runs a graph that was made from `source` on its trials: on the engine if there are options for it.
absl::StatusOr<Results> Compute(const Graph& graph, const RandomGraph& source, const ExecutorOptions* engine = nullptr);
Results ExpectedOf(const RandomGraph& source);

// The largest difference, as a share of the trial's peak. Infinite if types or shapes differ.
double Distance(const Results& a, const Results& b, const RandomGraph& source);
// The distance of quantized results from the source's, as a share of the peak of all trials, which the grids span.
// Calibration sees one sample of an open batch at a time, so a graph that mixes samples is judged on one sample alone.
double QuantizationError(const Results& results, const RandomGraph& source);
absl::Status CheckDistance(absl::string_view what, double distance, double allowed);

// What float rounding explains.
inline constexpr double kRounding = 2e-5;

// Options that convert `source` whatever the error, on one thread, calibrating on its trials if asked to.
QuantizeOptions OptionsFor(const RandomGraph& source, Target target, bool calibrates);
// The typed graph in a converted file, with the outputs of `source`.
absl::StatusOr<Graph> ReadConverted(const std::string& bytes, const RandomGraph& source);

// If $QUANTIZE_GRAPH_FOLDER is set, saves there the file SEED.SUFFIX, and beside it the feeds and what we compute.
absl::Status Save(const RandomGraph& source, absl::string_view suffix, const std::string& bytes,
                  const Results& results);

}  // namespace quantize::property
