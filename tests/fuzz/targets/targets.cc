#include "tests/fuzz/targets/targets.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "absl/strings/str_split.h"
#include "passes/pipeline/executable.h"
#include "passes/registry.h"
#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/npy.h"
#include "rewriter/formats/tensor_proto.h"
#include "rewriter/graph/printer.h"
#include "rewriter/graph/verifier.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

void Require(bool holds, absl::string_view promise) {
  if (holds) return;
  absl::FPrintF(stderr, "broken promise: %s\n", promise);
  std::abort();
}

// For the readers that take a path.
class Scratch {
 public:
  Scratch() {
    std::string pattern = fs::temp_directory_path() / "quantize-fuzz-XXXXXX";
    Require(mkdtemp(pattern.data()) != nullptr, "there is room for a temporary folder");
    folder_ = pattern;
  }
  ~Scratch() { fs::remove_all(folder_); }

  fs::path Put(const std::string& name, absl::string_view bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }

 private:
  fs::path folder_;
};

// Appends a block, which ends with its kind of compression, and its checksum. Returns the block's address.
std::string AppendSealed(absl::string_view block, std::string& file) {
  std::string handle;
  AppendVarint(file.size(), handle);
  AppendVarint(block.size() - 1, handle);
  absl::StrAppend(&file, block, Fixed32(Checksum().Add(block).masked()));
  return handle;
}

// A table whose checksums hold, so that the reader goes on to parse `block`.
std::string TableAround(absl::string_view block) {
  std::string file;
  const std::string handle = AppendSealed(block, file);
  const std::string entry = std::string{0, 0, static_cast<char>(handle.size())} + handle;
  const std::string index = AppendSealed(entry + Fixed32(0) + Fixed32(1) + '\0', file);
  const std::string empty = SerializeTable({});
  return file + empty.substr(empty.size() - 48).replace(0, 2 * index.size(), index + index);
}

// The bytes are tried as a table, as a block of one, and as the fields of a V2 and of a V1 checkpoint.
absl::Status FuzzCheckpoint(absl::string_view bytes) {
  if (bytes.empty() || ReadTable(*SourceOfBytes(bytes)).ok()) return absl::OkStatus();
  const std::vector<std::string> fields = absl::StrSplit(bytes, kFieldSeparator);
  if (fields.size() == 1) return ReadTable(*SourceOfBytes(TableAround(bytes))).status();
  Table table;
  for (size_t i = 1; i + 1 < fields.size(); i += 2) table[fields[i]] = fields[i + 1];
  const Scratch scratch;
  const bool is_v1 = fields[0].empty();
  fs::path prefix = scratch.Put(is_v1 ? "model" : "model.index", SerializeTable(table));
  if (!is_v1) {
    for (const char* shard : {"0-of-00001", "0-of-00002"})
      scratch.Put(absl::StrCat("model.data-0000", shard), fields[0]);
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Checkpoint> checkpoint, Checkpoint::Open(prefix.replace_extension()));
  for (const auto& [key, type] : checkpoint->entries()) {
    const absl::StatusOr<Tensor> tensor = checkpoint->Read(key);
    Require(!tensor.ok() || tensor->dtype() == type.dtype, "a tensor has the type that the index lists");
    // A last field without a partner names a slice.
    if (fields.size() % 2 == 0) checkpoint->Read(key, fields.back()).IgnoreError();
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Decode(const schema::TensorProto& proto) {
  return DecodeTensor(proto, static_cast<DType>(proto.dtype()), DecodeShape(proto.tensor_shape()).dims());
}

absl::Status FuzzTensor(absl::string_view bytes) {
  schema::TensorProto proto, again;
  if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return InvalidArgument("no TensorProto");
  ASSIGN_OR_RETURN(const Tensor tensor, Decode(proto));
  EncodeTensor(tensor, again);
  Require(Decode(again).value() == tensor, "a tensor survives a round trip");
  Require(!ToString(tensor).empty(), "a tensor can be printed");
  return absl::OkStatus();
}

absl::Status FuzzArrays(absl::string_view bytes) {
  const Scratch scratch;
  const fs::path path = scratch.Put("data.npz", bytes);
  for (const DType dtype : {DType::kFloat, DType::kInt32}) {
    const auto dataset = OpenDataset(path, {{"x", {dtype, Shape()}}});
    if (dataset.ok()) (*dataset)->Read((*dataset)->size() - 1, 1).IgnoreError();
  }
  ASSIGN_OR_RETURN(const NamedTensors arrays, ReadNpz(path));
  for (const auto& array : arrays) {
    Require(ParseNpy(SerializeNpy(array.second).value()).value() == array.second, "an array survives a round trip");
  }
  return absl::OkStatus();
}

// The first byte picks a golden graph, on which the rest runs as a list of passes.
absl::Status FuzzPipeline(absl::string_view bytes) {
  static const std::vector<fs::path> kInputs = RepositoryFiles("golden_graphs", "input.pbtxt");
  if (bytes.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(bytes.substr(1)));
  ASSIGN_OR_RETURN(const Model model, ReadModel(kInputs[static_cast<uint8_t>(bytes[0]) % kInputs.size()]));
  ASSIGN_OR_RETURN(const Quantized result, Transform(model, pipeline));
  Require(ParseGraph(result.bytes).ok(), "a pipeline's result can be read");
  return absl::OkStatus();
}

// Reads a model of any format, infers its types, and takes it through the float passes.
absl::Status FuzzImport(absl::string_view bytes) {
  ASSIGN_OR_RETURN(MetaGraph parsed, ParseMetaGraph(bytes));
  Require(ParseGraph(SerializeGraph(parsed.graph).value()).value().size() == parsed.graph.size(),
          "a graph survives a round trip");
  Model model;
  model.container = parsed.container;
  model.graph = std::move(parsed.graph);
  model.meta = std::move(parsed.meta);
  PassContext context;
  Graph whole = model.graph.Clone();
  RunPipeline({"fold_constants"}, whole, context).IgnoreError();
  ASSIGN_OR_RETURN(InferenceGraph inference, ToInferenceWithoutWeights(model));
  Require(VerifyGraph(inference.graph).ok() && !PrintGraph(inference.graph).empty(), "an inference graph is whole");
  return RunPipeline({"simplify", "insert_fake_quant", "lower_eightbit", "make_portable"}, inference.graph, context);
}

// Another runtime's file, up to the graph that the engine would run.
absl::Status FuzzForeignModel(absl::string_view bytes) {
  ASSIGN_OR_RETURN(MetaGraph parsed, ParseMetaGraph(bytes));
  if (!IsImported(parsed.container)) return InvalidArgument("it is TensorFlow's");
  Require(VerifyGraph(parsed.graph).ok(), "an imported graph is whole");
  return LowerImported(parsed.graph);
}

constexpr std::array kFuzzTargets = {
    FuzzTarget{"checkpoint", FuzzCheckpoint, CheckpointSeeds},
    FuzzTarget{"tensor", FuzzTensor, TensorSeeds},
    FuzzTarget{"arrays", FuzzArrays, ArraySeeds},
    FuzzTarget{"pipeline", FuzzPipeline, PipelineSeeds},
    FuzzTarget{"import", FuzzImport, GraphSeeds, /*takes_graphs=*/true},
    FuzzTarget{"tflite", FuzzForeignModel, [] { return ConvertedSeeds(Target::kTflite); }},
    FuzzTarget{"onnx", FuzzForeignModel, [] { return ConvertedSeeds(Target::kOnnx); }},
};

}  // namespace

std::span<const FuzzTarget> FuzzTargets() { return kFuzzTargets; }

const FuzzTarget* FindFuzzTarget(absl::string_view name) {
  for (const FuzzTarget& target : kFuzzTargets) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

absl::Status RunFuzzTarget(const FuzzTarget& target, absl::string_view bytes) {
  try {
    return target.run(bytes);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

}  // namespace quantize
