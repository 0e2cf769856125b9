#include "passes/execute.h"

#include <algorithm>
#include <chrono>

#include "passes/pipeline/executable.h"
#include "passes/samples/synthetic.h"
#include "quant_kernels/dispatch.h"
#include "quant_kernels/peak.h"
#include "quant_kernels/thread_pool.h"

namespace quantize {
namespace {

absl::StatusOr<std::unique_ptr<Executor>> CreateExecutor(const Model& model, const Graph& graph,
                                                         const ExecuteOptions& options) {
  const auto create = options.reference ? CreateReferenceExecutor : CreateEngine;
  return At(model.path.string(), create(graph, options.run.ForExecutor()));
}

absl::StatusOr<Tensor> JoinBatches(const std::string& name, const std::vector<Tensor>& batches) {
  if (batches.size() == 1) return batches[0];
  for (const Tensor& batch : batches) {
    const Dims &first = batches[0].dims(), &own = batch.dims();
    if (own.size() != first.size() || (!own.empty() && !std::equal(own.begin() + 1, own.end(), first.begin() + 1))) {
      return InvalidArgument(
          "the output '%s' is %s for one sample and %s for another; run samples of one size at a time", name,
          ToString(first), ToString(own));
    }
  }
  return JoinRows(batches);
}

double Median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// The seconds that each call took.
absl::StatusOr<std::vector<double>> Repeat(double seconds, size_t least_runs, const RunSettings& settings,
                                           absl::FunctionRef<absl::Status()> call) {
  std::vector<double> times;
  for (double total = 0; total < seconds || times.size() < least_runs; total += times.back()) {
    RETURN_IF_ERROR(settings.CheckStop());
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(call());
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return times;
}

absl::StatusOr<std::vector<StepProfile>> ProfileSteps(Executor& executor, const Batch& batch, double seconds,
                                                      const RunSettings& settings) {
  std::vector<StepProfile> steps;
  std::vector<std::vector<double>> times;
  RETURN_IF_ERROR(Repeat(seconds, 1, settings, [&]() -> absl::Status {
                    ASSIGN_OR_RETURN(steps, executor.Profile(batch.feeds));
                    times.resize(steps.size());
                    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].seconds);
                    return absl::OkStatus();
                  }).status());
  for (size_t i = 0; i < steps.size(); ++i) steps[i].seconds = Median(times[i]);
  return steps;
}

}  // namespace

absl::StatusOr<NamedTensors> RunModel(const Model& model, const DataSource& data, const ExecuteOptions& options) {
  ASSIGN_OR_RETURN(const InferenceGraph inference, ToExecutable(model, options.inference));
  const Graph& graph = inference.graph;
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, CreateExecutor(model, graph, options));
  BatchResults results;
  if (graph.inputs().empty()) {
    ASSIGN_OR_RETURN(const std::vector<Tensor> fetched, executor->Run({}));
    for (const Tensor& tensor : fetched) results.push_back({tensor});
  } else if (!data) {
    return InvalidArgument("%s: the input '%s' needs samples; give --data", model.path.string(),
                           graph.inputs()[0]->name());
  } else {
    ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> samples, data(DataInputsOf(graph)));
    ASSIGN_OR_RETURN(results, RunBatches(graph, *executor, *samples, options.run, "running"));
  }
  NamedTensors outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::vector<std::string>& given = options.inference.outputs;
    const std::string& name = given.size() == results.size() ? given[i] : graph.outputs()[i].name;
    ASSIGN_OR_RETURN(Tensor joined, JoinBatches(name, results[i]));
    outputs.emplace_back(name, std::move(joined));
  }
  return outputs;
}

absl::StatusOr<BenchResult> BenchModel(const Model& model, const BenchOptions& options) {
  ASSIGN_OR_RETURN(const InferenceGraph inference, ToExecutable(model, options.execute.inference));
  const Graph& graph = inference.graph;
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, CreateExecutor(model, graph, options.execute));
  ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> samples, SyntheticDataset(graph, options.batch));
  ASSIGN_OR_RETURN(const Batch batch, ReadBatch(graph, *samples, 0, options.batch));
  const auto run = [&] { return executor->Run(batch.feeds).status(); };
  RETURN_IF_ERROR(Repeat(options.seconds / 10, 1, options.execute.run, run).status());
  ASSIGN_OR_RETURN(const std::vector<double> times, Repeat(options.seconds, 3, options.execute.run, run));

  BenchResult result{executor->description(), batch.padded_samples, static_cast<int64_t>(times.size())};
  result.median_ms = 1e3 * Median(times);
  result.min_ms = 1e3 * *std::min_element(times.begin(), times.end());
  if (const auto kernels = kernels::FindKernelSet(result.executor); kernels.ok()) {
    result.peak = kernels::MeasurePeak(**kernels) * kernels::ThreadCount(options.execute.run.threads);
  }
  ASSIGN_OR_RETURN(result.steps,
                   ProfileSteps(*executor, batch, options.profile ? options.seconds : 0, options.execute.run));
  for (const StepProfile& step : result.steps) result.multiply_adds += step.multiply_adds;
  if (!options.profile) result.steps.clear();
  return result;
}

}  // namespace quantize
