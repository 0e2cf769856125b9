#include "passes/samples/batches.h"

#include <algorithm>

#include "rewriter/graph/limits.h"

namespace quantize {
namespace {

class SubsetDataset : public Dataset {
 public:
  SubsetDataset(const Dataset& whole, std::vector<int64_t> indices) : whole_(whole), indices_(std::move(indices)) {}

  int64_t size() const override { return static_cast<int64_t>(indices_.size()); }
  bool is_uniform() const override { return whole_.is_uniform(); }
  int64_t source_index(int64_t index) const { return SourceIndex(whole_, indices_[index]); }

  absl::StatusOr<std::vector<Tensor>> Read(int64_t first, int64_t count) const override {
    if (count == 1) return whole_.Read(indices_[first], 1);
    std::vector<std::vector<Tensor>> columns;
    for (int64_t i = first; i < first + count; ++i) {
      ASSIGN_OR_RETURN(const std::vector<Tensor> sample, whole_.Read(indices_[i], 1));
      columns.resize(sample.size());
      for (size_t input = 0; input < sample.size(); ++input) columns[input].push_back(sample[input]);
    }
    std::vector<Tensor> joined;
    for (const std::vector<Tensor>& column : columns) joined.push_back(JoinRows(column));
    return joined;
  }

 private:
  const Dataset& whole_;
  std::vector<int64_t> indices_;
};

// The first axis of audio that has no batch axis, [samples, channels], is no batch to fill.
bool TakesOneSample(const Node& input) {
  const auto is_spectrogram = [](const Use& use) { return use.reader->Is("AudioSpectrogram"); };
  return input.output().shape().rank() == 0 || std::any_of(input.uses().begin(), input.uses().end(), is_spectrogram);
}

// 0 if the batch of every input is open.
int64_t FixedBatchSize(const Graph& graph) {
  int64_t size = 0;
  for (const Node* input : graph.inputs()) {
    size = std::max(size, TakesOneSample(*input) ? 1 : input->output().shape().dim(0));
  }
  return size;
}

Tensor RepeatRows(const Tensor& tensor, int64_t rows) {
  if (tensor.dim(0) == rows) return tensor;
  std::vector<Tensor> parts;
  for (int64_t row = 0; row < rows; ++row) parts.push_back(tensor.Rows(row % tensor.dim(0), 1));
  return JoinRows(parts);
}

}  // namespace

Tensor Batch::Trim(const Tensor& tensor) const {
  if (samples == padded_samples || tensor.rank() == 0 || tensor.dim(0) % padded_samples != 0) return tensor;
  return tensor.Rows(0, tensor.dim(0) / padded_samples * samples);
}

std::vector<DataInput> DataInputsOf(const Graph& graph) {
  std::vector<DataInput> inputs;
  for (const Node* node : graph.inputs()) {
    TensorType type = node->output().type();
    if (TakesOneSample(*node) && type.shape.rank() > 0) {
      Dims dims = type.shape.dims();
      dims.insert(dims.begin(), kUnknownDim);
      type.shape = dims;
    }
    inputs.push_back({node->name(), std::move(type)});
  }
  return inputs;
}

std::unique_ptr<Dataset> Subset(const Dataset& data, std::vector<int64_t> indices) {
  return std::make_unique<SubsetDataset>(data, std::move(indices));
}

int64_t SourceIndex(const Dataset& data, int64_t index) {
  const auto* subset = dynamic_cast<const SubsetDataset*>(&data);
  return subset != nullptr ? subset->source_index(index) : index;
}

std::vector<int64_t> SpreadIndices(int64_t size, int64_t count) {
  count = std::min(count, size);
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < count; ++i) indices.push_back((2 * i + 1) * size / (2 * count));
  return indices;
}

absl::StatusOr<Batch> ReadBatch(const Graph& graph, const Dataset& data, int64_t first, int64_t count) {
  const int64_t fixed_size = FixedBatchSize(graph);
  if (fixed_size > limits::kBatchSamples) {
    return InvalidArgument("the model takes batches of %d samples, beyond the limit of %d; lower it with --input-shape",
                           fixed_size, limits::kBatchSamples);
  }
  Batch batch;
  batch.padded_samples = fixed_size > 0 ? fixed_size : count;
  const auto takes_one = [](const Node* input) { return TakesOneSample(*input); };
  const bool shares_batch = data.is_uniform() && std::none_of(graph.inputs().begin(), graph.inputs().end(), takes_one);
  batch.samples = std::min(shares_batch ? batch.padded_samples : 1, data.size() - first);
  ASSIGN_OR_RETURN(batch.feeds, data.Read(first, batch.samples));
  for (size_t i = 0; i < batch.feeds.size(); ++i) {
    Tensor& feed = batch.feeds[i];
    feed = TakesOneSample(*graph.inputs()[i]) ? feed.Reshaped(Dims(feed.dims().begin() + 1, feed.dims().end()))
                                              : RepeatRows(feed, batch.padded_samples);
  }
  return batch;
}

absl::Status ForEachBatch(const Graph& graph, const Dataset& data, const RunSettings& settings, absl::string_view task,
                          absl::FunctionRef<absl::Status(const Batch&, int64_t first)> visit) {
  for (int64_t first = 0; first < data.size();) {
    RETURN_IF_ERROR(settings.CheckStop());
    ASSIGN_OR_RETURN(const Batch batch, ReadBatch(graph, data, first, 1));
    RETURN_IF_ERROR(visit(batch, first));
    first += batch.samples;
    settings.Report(task, first, data.size());
  }
  return absl::OkStatus();
}

absl::StatusOr<BatchResults> RunBatches(const Graph& graph, Executor& executor, const Dataset& data,
                                        const RunSettings& settings, absl::string_view task) {
  BatchResults results;
  RETURN_IF_ERROR(ForEachBatch(graph, data, settings, task, [&](const Batch& batch, int64_t first) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<Tensor> fetched,
                     At(absl::StrCat("sample ", SourceIndex(data, first)), executor.Run(batch.feeds)));
    results.resize(fetched.size());
    for (size_t i = 0; i < fetched.size(); ++i) results[i].push_back(batch.Trim(fetched[i]));
    return absl::OkStatus();
  }));
  return results;
}

}  // namespace quantize
