#include "tests/property/checks.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "rewriter/formats/npy.h"
#include "rewriter/graph/printer.h"

namespace quantize::property {
namespace {

std::vector<RandomGraph> MakeGraphs() {
  const char* chosen = std::getenv("QUANTIZE_SEEDS");
  const std::pair<std::string, std::string> range = absl::StrSplit(chosen != nullptr ? chosen : "0:200", ':');
  uint32_t first = 0, count = 0;
  EXPECT_TRUE(absl::SimpleAtoi(range.first, &first) && absl::SimpleAtoi(range.second, &count)) << "give FIRST:COUNT";
  std::vector<RandomGraph> graphs;
  for (uint32_t i = 0; i < count; ++i) graphs.push_back(MakeRandomGraph(first + i));
  return graphs;
}

std::vector<Tensor> FeedsByName(const std::vector<std::string>& names, const RandomGraph& source, const Trial& trial) {
  const std::vector<const Node*>& inputs = source.model.graph.inputs();
  std::vector<Tensor> feeds;
  for (const std::string& name : names) {
    const auto found = std::find(inputs.begin(), inputs.end(), source.model.graph.Find(name));
    feeds.push_back(trial.feeds.at(found - inputs.begin()));
  }
  return feeds;
}

std::vector<std::string> InputNames(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* input : graph.inputs()) names.push_back(input->name());
  return names;
}

// Each row of each trial is a sample.
class TrialDataset : public Dataset {
 public:
  TrialDataset(const RandomGraph& source, const std::vector<DataInput>& inputs)
      : is_uniform_(source.model.graph.inputs()[0]->output().shape().dim(1) != kUnknownDim) {
    std::vector<std::string> names;
    for (const DataInput& input : inputs) names.push_back(input.name);
    for (const Trial& trial : source.trials) {
      for (int64_t row = 0; row < trial.feeds[0].dim(0); ++row) {
        std::vector<Tensor>& sample = samples_.emplace_back(FeedsByName(names, source, trial));
        for (Tensor& feed : sample) feed = feed.rank() == 0 ? feed.Reshaped({1}) : feed.Rows(row, 1);
      }
    }
  }

  int64_t size() const override { return std::ssize(samples_); }
  bool is_uniform() const override { return is_uniform_; }
  absl::StatusOr<std::vector<Tensor>> Read(int64_t first, int64_t count) const override {
    std::vector<Tensor> tensors;
    for (size_t input = 0; input < samples_[0].size(); ++input) {
      std::vector<Tensor> rows;
      for (int64_t i = first; i < first + count; ++i) rows.push_back(samples_[i][input]);
      tensors.push_back(JoinRows(rows));
    }
    return tensors;
  }

 private:
  bool is_uniform_;
  std::vector<std::vector<Tensor>> samples_;
};

double SumOf(const std::vector<Tensor>& tensors) {
  double sum = 0;
  for (const Tensor& tensor : tensors) sum = std::accumulate(tensor.floats().begin(), tensor.floats().end(), sum);
  return sum;
}

// Judged by the sum of the results, since the batch may end up on any of their axes.
bool MixesOpenBatch(const RandomGraph& source) {
  if (source.model.graph.inputs()[0]->output().shape().dim(0) != kUnknownDim) return false;
  const Trial& trial = source.trials.back();
  const auto executor = CreateReferenceExecutor(source.model.graph).value();
  double difference = SumOf(trial.results);
  for (int64_t row = 0; row < trial.feeds[0].dim(0); ++row) {
    std::vector<Tensor> feeds = trial.feeds;
    for (Tensor& feed : feeds) feed = feed.rank() == 0 ? feed : feed.Rows(row, 1);
    difference -= SumOf(executor->Run(feeds).value());
  }
  return std::abs(difference) > 1e-3 * trial.peak;
}

}  // namespace

void ForEachGraph(absl::FunctionRef<absl::Status(const RandomGraph&)> check) {
  static const std::vector<RandomGraph> kGraphs = MakeGraphs();
  for (const RandomGraph& source : kGraphs) {
    const absl::Status status = check(source);
    EXPECT_TRUE(status.ok()) << "seed " << source.seed << ": " << status.message() << "\n"
                             << (kGraphs.size() == 1 ? PrintGraph(source.model.graph) : "");
  }
}

absl::StatusOr<Results> Compute(const Graph& graph, const RandomGraph& source, const ExecutorOptions* engine) {
  ASSIGN_OR_RETURN(const auto executor,
                   engine != nullptr ? CreateEngine(graph, *engine) : CreateReferenceExecutor(graph));
  Results results;
  for (const Trial& trial : source.trials) {
    ASSIGN_OR_RETURN(results.emplace_back(), executor->Run(FeedsByName(InputNames(graph), source, trial)));
  }
  return results;
}

Results ExpectedOf(const RandomGraph& source) {
  Results results;
  for (const Trial& trial : source.trials) results.push_back(trial.results);
  return results;
}

double Distance(const Results& a, const Results& b, const RandomGraph& source) {
  double largest = 0;
  for (size_t trial = 0; trial < a.size(); ++trial) {
    for (size_t output = 0; output < a[trial].size(); ++output) {
      const Tensor &x = a[trial][output], &y = b[trial].at(output);
      if (x.dtype() != y.dtype() || x.dims() != y.dims()) return INFINITY;
      for (int64_t i = 0; i < x.size(); ++i) {
        const double share = std::abs(x.floats()[i] - y.floats()[i]) / source.trials[trial].peak;
        largest = std::isnan(share) ? INFINITY : std::max(largest, share);
      }
    }
  }
  return largest;
}

double QuantizationError(const Results& results, const RandomGraph& source) {
  RandomGraph judged = {.trials = source.trials};
  const float peak = std::max(source.trials[0].peak, source.trials[1].peak);
  for (Trial& trial : judged.trials) trial.peak = peak;
  const double error = Distance(results, ExpectedOf(source), judged);
  return std::isfinite(error) && MixesOpenBatch(source) ? Distance({results[0]}, ExpectedOf(source), judged) : error;
}

absl::Status CheckDistance(absl::string_view what, double distance, double allowed) {
  if (std::isfinite(distance) && distance <= allowed) return absl::OkStatus();
  return InvalidArgument("%s is off by %.2g of the peak, where %.2g is allowed", what, distance, allowed);
}

QuantizeOptions OptionsFor(const RandomGraph& source, Target target, bool calibrates) {
  QuantizeOptions options;
  options.target = target;
  for (const Output& output : source.model.graph.outputs()) options.inference.outputs.push_back(output.name);
  // A flag that is not named as an input may be taken for a training switch.
  if (source.model.graph.inputs().size() > 1) options.inference.inputs = InputNames(source.model.graph);
  options.fit.run.threads = 1;
  options.min_sqnr_db = -INFINITY;
  options.all_integer = true;
  options.validation = [&](const std::vector<DataInput>& inputs) -> absl::StatusOr<std::unique_ptr<Dataset>> {
    return std::make_unique<TrialDataset>(source, inputs);
  };
  if (calibrates) options.calibration = options.validation;
  return options;
}

absl::StatusOr<Graph> ReadConverted(const std::string& bytes, const RandomGraph& source) {
  ASSIGN_OR_RETURN(MetaGraph parsed, ParseMetaGraph(bytes));
  const Model model = {.container = parsed.container, .graph = std::move(parsed.graph), .meta = std::move(parsed.meta)};
  InferenceOptions options = OptionsFor(source, Target::kFloat, false).inference;
  std::erase_if(options.inputs, [&](const std::string& name) { return model.graph.Find(name) == nullptr; });
  ASSIGN_OR_RETURN(InferenceGraph inference, ToInference(model, options));
  return std::move(inference.graph);
}

absl::Status Save(const RandomGraph& source, absl::string_view suffix, const std::string& bytes,
                  const Results& results) {
  const char* folder = std::getenv("QUANTIZE_GRAPH_FOLDER");
  if (folder == nullptr) return absl::OkStatus();
  const Graph& graph = source.model.graph;
  NamedTensors arrays;
  for (size_t trial = 0; trial < results.size(); ++trial) {
    arrays.emplace_back(absl::StrCat("peak/", trial), Tensor::Scalar(source.trials[trial].peak));
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      arrays.emplace_back(absl::StrCat("in/", trial, "/", graph.inputs()[i]->name()), source.trials[trial].feeds[i]);
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      arrays.emplace_back(absl::StrCat("out/", trial, "/", graph.outputs()[i].name), results[trial][i]);
      arrays.emplace_back(absl::StrCat("float/", trial, "/", graph.outputs()[i].name), source.trials[trial].results[i]);
    }
  }
  const std::string path = absl::StrCat(folder, "/", source.seed, ".", suffix);
  std::ofstream(path, std::ios::binary) << bytes;
  return WriteNpz(path + ".npz", arrays);
}

}  // namespace quantize::property
