#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "passes/quantize.h"
#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/graph_io.h"
#include "rewriter/formats/npy.h"
#include "rewriter/formats/tensor_proto.h"
#include "rewriter/graph/traversal.h"
#include "tests/fuzz/targets/targets.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

constexpr char kFormatFiles[] = "tests/formats/testdata";

void AddFiles(absl::string_view folder, absl::string_view suffix, std::vector<std::string>& seeds) {
  for (const fs::path& path : RepositoryFiles(folder, suffix)) seeds.push_back(ReadFile(path).value());
}

std::vector<Graph> OpCaseGraphs() {
  std::vector<Graph> graphs;
  for (const fs::path& path : RepositoryFiles("tests/rewriter/ops/testdata", ".pb")) {
    graphs.push_back(ParseGraph(ReadFile(path).value()).value());
  }
  return graphs;
}

// One tensor of each type and rank.
std::vector<Tensor> SampleTensors() {
  std::set<std::pair<DType, int>> kinds;
  std::vector<Tensor> tensors;
  for (const Graph& graph : OpCaseGraphs()) {
    for (const Node* node : graph.nodes()) {
      const Tensor* value = node->output().constant();
      if (value != nullptr && kinds.emplace(value->dtype(), value->rank()).second) tensors.push_back(*value);
    }
  }
  return tensors;
}

// A node and everything that it depends on, with its data as constants, which get folded, or else fed.
std::string SerializeAncestry(const Graph& whole, const Node& tip, bool feeds_data) {
  std::vector<NodeSpec> specs;
  for (const Node* node : AncestorsInOrder(whole, {&tip})) {
    NodeSpec& spec = specs.emplace_back(NodeSpec{node->info()});
    for (const Value input : node->inputs()) spec.inputs.push_back(input.name());
    for (const Node* control : node->control_inputs()) spec.inputs.push_back("^" + control->name());
    if (feeds_data && absl::StartsWith(node->name(), "data")) {
      const auto& value = *node->find_attr<Tensor>("value");
      spec.info = {node->name(), "Placeholder", {{"dtype", value.dtype()}, {"shape", Shape(value.dims())}}};
    }
  }
  return SerializeGraph(Graph::FromSpecs(std::move(specs)).value()).value();
}

}  // namespace

std::vector<fs::path> RepositoryFiles(absl::string_view folder, absl::string_view suffix) {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::recursive_directory_iterator(absl::StrCat(QUANTIZE_SOURCE_DIR "/", folder))) {
    if (entry.is_regular_file() && absl::EndsWith(entry.path().string(), suffix)) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<std::string> CheckpointSeeds() {
  std::vector<std::string> seeds;
  for (const fs::path& path : RepositoryFiles(kFormatFiles, "")) {
    const std::string file = ReadFile(path).value();
    const absl::StatusOr<Table> table = ReadTable(*SourceOfBytes(file));
    if (!table.ok()) continue;
    std::string fields;
    for (const char* shard : {".data-00000-of-00001", ".data-00000-of-00002"}) {
      if (path.extension() == ".index") fields += ReadFile(fs::path(path).replace_extension(shard)).value_or("");
    }
    for (const auto& [key, value] : *table) absl::StrAppend(&fields, kFieldSeparator, key, kFieldSeparator, value);
    seeds.insert(seeds.end(), {file, fields, absl::StrCat(fields, kFieldSeparator, "8 4 0,2:-")});
  }
  // A block with the one entry a=b, plain and as a Snappy literal.
  const std::string block = std::string{0, 1, 1, 'a', 'b'} + Fixed32(0) + Fixed32(1);
  seeds.insert(seeds.end(), {block + '\0', std::string{13, 12 << 2} + block + '\1'});
  return seeds;
}

std::vector<std::string> TensorSeeds() {
  std::vector<std::string> seeds;
  for (const Tensor& tensor : SampleTensors()) {
    schema::TensorProto proto;
    EncodeTensor(tensor, proto);
    seeds.push_back(proto.SerializeAsString());
  }
  return seeds;
}

std::vector<std::string> ArraySeeds() {
  std::vector<std::string> seeds;
  AddFiles(kFormatFiles, ".npy", seeds);
  AddFiles(kFormatFiles, ".npz", seeds);
  for (const Tensor& tensor : SampleTensors()) {
    if (const absl::StatusOr<std::string> bytes = SerializeNpy(tensor); bytes.ok()) seeds.push_back(*bytes);
  }
  return seeds;
}

std::vector<std::string> PipelineSeeds() {
  std::vector<std::string> seeds;
  AddFiles("golden_graphs", "pipeline.txt", seeds);
  for (size_t i = 0; i < seeds.size(); ++i) seeds[i].insert(0, 1, static_cast<char>(i));
  return seeds;
}

std::vector<std::string> GraphSeeds() {
  std::vector<std::string> seeds;
  AddFiles("golden_graphs", "input.pbtxt", seeds);
  // Most as binary, which parses several times faster.
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (i % 16 != 0) seeds[i] = SerializeGraph(ParseGraph(seeds[i]).value()).value();
  }
  AddFiles(kFormatFiles, ".pb", seeds);
  AddFiles(kFormatFiles, ".meta", seeds);
  std::set<std::string> ops;
  for (const Graph& graph : OpCaseGraphs()) {
    for (const Node* node : graph.nodes()) {
      if (!ops.insert(node->op()).second) continue;
      for (const bool feeds_data : {false, true}) seeds.push_back(SerializeAncestry(graph, *node, feeds_data));
    }
  }
  return seeds;
}

std::vector<std::string> ConvertedSeeds(Target target) {
  std::vector<std::string> seeds;
  for (const fs::path& path : RepositoryFiles("golden_graphs", "input.pbtxt")) {
    QuantizeOptions options;
    options.target = target;
    options.input_ranges = {{"x", {-2, 2}}};
    options.fit.effort = Effort::kFast;
    options.fit.run.threads = 1;
    options.min_sqnr_db = 0;
    options.all_integer = true;
    const absl::StatusOr<Quantized> converted = Quantize(ReadModel(path).value(), options);
    if (converted.ok()) seeds.push_back(converted->bytes);
  }
  return seeds;
}

}  // namespace quantize
