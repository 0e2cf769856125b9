#include "passes/samples/synthetic.h"

#include <cmath>
#include <random>

#include "passes/samples/batches.h"
#include "rewriter/graph/limits.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

// The standard distributions differ between libraries; the engine does not.
float Uniform(std::mt19937& random) { return static_cast<float>(random() >> 8) * 0x1p-24f; }

// A sum of layers of constant blocks, each layer's blocks wider than the last's; stretched to 0..1.
std::vector<float> MultiScaleNoise(const Dims& dims, std::mt19937& random) {
  std::vector<float> noise(NumElements(dims));
  if (noise.size() < 2) return std::vector<float>(noise.size(), Uniform(random));
  const int64_t longest = *std::max_element(dims.begin(), dims.end());
  for (int level = 0; (int64_t{1} << level) < longest; level += level < 2 ? 1 : 2) {
    std::vector<int64_t> block_of = {0};
    int64_t blocks = 1;
    for (const int64_t dim : dims) {
      const int64_t blocks_along = ((dim - 1) >> level) + 1;
      std::vector<int64_t> refined;
      refined.reserve(block_of.size() * dim);
      for (const int64_t outer : block_of) {
        for (int64_t i = 0; i < dim; ++i) refined.push_back(outer * blocks_along + (i >> level));
      }
      block_of = std::move(refined);
      blocks *= blocks_along;
    }
    const float weight = Uniform(random) * static_cast<float>(level + 1);
    std::vector<float> shades(blocks);
    for (float& shade : shades) shade = weight * Uniform(random);
    for (size_t i = 0; i < noise.size(); ++i) noise[i] += shades[block_of[i]];
  }
  const auto [lowest, highest] = std::minmax_element(noise.begin(), noise.end());
  const Range span{*lowest, *highest};
  for (float& value : noise) value = span.max > span.min ? (value - span.min) / (span.max - span.min) : 0;
  return noise;
}

// One second of mono 16-bit sound at 16 kHz.
std::string WavFile(std::mt19937& random) {
  constexpr uint32_t kRate = 16000;
  std::string file;
  const auto append = [&](uint32_t value, int bytes) {
    for (int i = 0; i < bytes; ++i) file.push_back(static_cast<char>(value >> (8 * i)));
  };
  file += "RIFF";
  append(36 + 2 * kRate, 4);
  file += "WAVEfmt ";
  for (const uint32_t word : {16u, 0x10001u, kRate, 2 * kRate, 0x100002u}) append(word, 4);
  file += "data";
  append(2 * kRate, 4);
  for (const float value : MultiScaleNoise({kRate}, random)) append(static_cast<int>((value - 0.5f) * 20000), 2);
  return file;
}

// Integers that index a table must stay below its length.
Range DefaultRange(const Graph& graph, const Node& input) {
  const DType dtype = input.output().dtype();
  if (dtype == DType::kUint8) return {0, 255};
  if (!IsInteger(dtype)) return {0, 1};
  const NodeSet derived = Descendants(graph, {&input});
  int64_t rows = 0;
  for (const Node* node : graph.nodes()) {
    if (!node->IsAnyOf({"Gather", "GatherV2"}) || derived[*node->input(0).node] || !derived[*node]) continue;
    const int64_t length = node->input(0).shape().dim(0);
    if (length > 0 && (rows == 0 || length < rows)) rows = length;
  }
  return {0, static_cast<float>(rows > 0 ? rows - 1 : 1)};
}

struct InputPlan {
  DType dtype;
  Dims sample_dims;
  Range range;
};

Tensor Sample(const InputPlan& input, std::mt19937& random) {
  Dims dims = input.sample_dims;
  dims.insert(dims.begin(), 1);
  if (input.dtype == DType::kString) return Tensor::Of(dims, std::vector(NumElements(dims), WavFile(random)));
  std::vector<float> values = MultiScaleNoise(input.sample_dims, random);
  for (float& value : values) {
    value = input.range.min + value * (input.range.max - input.range.min);
    if (!IsFloating(input.dtype)) value = std::round(value);
  }
  return Tensor::Of(dims, values).CastTo(input.dtype);
}

// The graph's input shapes with `size` on each open axis, `channels` on an open last one, and `rank` where unknown.
std::optional<std::vector<Dims>> TryShapes(const Graph& graph, int rank, int64_t size, int64_t channels) {
  Graph trial = graph.Clone();
  std::vector<Dims> shapes;
  const std::vector<DataInput> inputs = DataInputsOf(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& declared = inputs[i].type.shape;
    const bool is_text = inputs[i].type.dtype == DType::kString;
    Dims dims = (declared.has_rank() ? declared : Shape::OfRank(is_text ? 0 : rank)).dims();
    if (!dims.empty() && dims[0] == kUnknownDim) dims[0] = 1;
    if (dims.size() > 2 && dims.back() == kUnknownDim) dims.back() = channels;
    std::replace(dims.begin(), dims.end(), kUnknownDim, size);
    if (declared == graph.inputs()[i]->output().shape()) trial.SetAttr(*trial.inputs()[i], "shape", Shape(dims));
    shapes.emplace_back(dims.begin() + (dims.empty() ? 0 : 1), dims.end());
  }
  if (!InferTypes(trial).ok()) return std::nullopt;
  return shapes;
}

absl::StatusOr<std::vector<Dims>> ChooseSampleShapes(const Graph& graph) {
  for (const int rank : {4, 2, 3, 1}) {
    for (const int64_t size : {96, 224, 16000, 32}) {
      for (const int64_t channels : {3, 1}) {
        if (size > 1000 && rank == 4) continue;
        if (auto shapes = TryShapes(graph, rank, size, channels)) return *shapes;
      }
    }
  }
  return Unsupported("no input size could be made up that the graph accepts; give --input-shape or sample data");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dataset>> SyntheticDataset(const Graph& graph, int64_t samples,
                                                          const Ranges& input_ranges) {
  ASSIGN_OR_RETURN(const std::vector<Dims> shapes, ChooseSampleShapes(graph));
  std::vector<InputPlan> plans;
  for (const Node* input : graph.inputs()) {
    const DType dtype = input->output().dtype();
    const bool is_wav = !input->uses().empty() && input->uses()[0].reader->Is("DecodeWav");
    if (SizeOf(dtype) == 0 && !is_wav) {
      return Unsupported("the %s input '%s' cannot be made up; give sample data", ToString(dtype), input->name());
    }
    const int64_t elements =
        NumElements({NumElements(shapes[plans.size()]), std::max<int64_t>(input->output().shape().dim(0), 1)});
    if (elements < 0 || elements > limits::kSyntheticElements) {
      return Unsupported(
          "the input '%s' exceeds the limit of %d elements that can be made up; give sample data or a smaller "
          "--input-shape",
          input->name(), limits::kSyntheticElements);
    }
    const auto given = input_ranges.find(input->name());
    plans.push_back(
        {dtype, shapes[plans.size()], given != input_ranges.end() ? given->second : DefaultRange(graph, *input)});
  }
  std::vector<Tensor> tensors;
  for (const InputPlan& plan : plans) {
    std::vector<Tensor> rows;
    for (int64_t sample = 0; sample < samples; ++sample) {
      std::mt19937 random(sample * plans.size() + tensors.size() + 1);
      rows.push_back(Sample(plan, random));
    }
    tensors.push_back(JoinRows(rows));
  }
  if (tensors.empty()) return Unsupported("the graph has no inputs");
  return InMemoryDataset(std::move(tensors));
}

}  // namespace quantize
