#include "rewriter/formats/tflite/read_tflite.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_join.h"
#include "rewriter/formats/tflite/step.h"

namespace quantize {
namespace tflite_reader {
namespace {

using NamesByTensor = std::map<int64_t, std::string>;

const OperatorMeaning* FindMeaning(lite::BuiltinOperator op) {
  static const auto& meanings = *new auto([] {
    std::map<lite::BuiltinOperator, OperatorMeaning> all;
    for (const std::vector<OperatorMeaning>& family : {LayerMeanings(), OtherMeanings()}) {
      for (const OperatorMeaning& meaning : family) all.emplace(meaning.op, meaning);
    }
    return all;
  }());
  const auto found = meanings.find(op);
  return found == meanings.end() ? nullptr : &found->second;
}

absl::StatusOr<const OperatorMeaning*> MeaningOf(const lite::Model& model, const lite::Operator& op) {
  if (op.opcode_index() >= static_cast<uint32_t>(CountOf(model.operator_codes())))
    return InvalidArgument("its code is missing");
  const lite::OperatorCode& code = *model.operator_codes()->Get(op.opcode_index());
  const int number = std::max<int>(code.deprecated_builtin_code(), static_cast<int>(code.builtin_code()));
  if (const OperatorMeaning* meaning = FindMeaning(static_cast<lite::BuiltinOperator>(number))) return meaning;
  if (code.custom_code() != nullptr)
    return Unsupported("the custom operator '%s' cannot be run here", code.custom_code()->str());
  return Unsupported("the builtin operator number %d cannot be run here", number);
}

absl::Status CheckTensorsExist(const Reading& reading, const lite::Operator& op, const OperatorMeaning& meaning) {
  const Ints inputs = IntsOf(op.inputs()), outputs = IntsOf(op.outputs());
  if (std::ssize(inputs) < meaning.least_inputs || outputs.empty() ||
      (meaning.outputs > 0 && std::ssize(outputs) != meaning.outputs)) {
    return InvalidArgument("it has %d inputs and %d outputs", inputs.size(), outputs.size());
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (i < meaning.least_inputs || inputs[i] >= 0) RETURN_IF_ERROR(reading.TensorAt(inputs[i]).status());
  }
  for (const int64_t index : outputs) {
    ASSIGN_OR_RETURN(const lite::Tensor* tensor, reading.TensorAt(index));
    RETURN_IF_ERROR(At("its result", GraphTypeOf(*tensor).status()));
  }
  return absl::OkStatus();
}

absl::Status CheckGrids(const Step& step, Grids rule) {
  if (rule == Grids::kUnchecked) return absl::OkStatus();
  std::vector<const lite::Tensor*> reals;
  for (int i = 0; i < (rule == Grids::kLayer ? 1 : step.num_inputs()); ++i) {
    if (step.has_input(i)) reals.push_back(&step.operand(i));
  }
  for (int i = 0; i < step.num_outputs(); ++i) reals.push_back(&step.result(i));
  std::erase_if(reals, [](const lite::Tensor* tensor) {
    return tensor->type() != lite::TensorType::FLOAT32 && !GridOf(*tensor);
  });
  for (const lite::Tensor* tensor : reals) {
    if (tensor->type() != reals[0]->type()) return InvalidArgument("it mixes codes with other types");
  }
  if (reals.empty() || reals[0]->type() != lite::TensorType::INT8) return absl::OkStatus();
  ImportedGrid demanded = *GridOf(*reals.back());
  if (rule == Grids::kUnit) demanded = {DType::kInt8, {1.0f / 256}, {-128}};
  if (rule == Grids::kSignedUnit) demanded = {DType::kInt8, {1.0f / 128}, {0}};
  if (rule != Grids::kShared) reals = {reals.back()};
  for (const lite::Tensor* tensor : reals) {
    const ImportedGrid grid = *GridOf(*tensor);
    if (grid.zero_points != demanded.zero_points || std::abs(grid.scales[0] / demanded.scales[0] - 1) > 1e-5f) {
      return InvalidArgument("its scales and zero points are not those that the 8-bit specification demands");
    }
  }
  return absl::OkStatus();
}

absl::Status Define(Reading& reading, int64_t index, Value value) {
  if (reading.values[index]) return InvalidArgument("tensor %d is written twice", index);
  if (const std::optional<ImportedGrid> grid = GridOf(**reading.TensorAt(index))) {
    ASSIGN_OR_RETURN(value, At(absl::StrCat("tensor ", index), reading.graph.Round(value, *grid)));
  }
  reading.values[index] = value;
  return absl::OkStatus();
}

// A converter joins the names of all the nodes that it fused.
std::string ShortName(const lite::Tensor& tensor) {
  constexpr size_t kLongestName = 1024;
  const flatbuffers::String* name = tensor.name();
  const std::string whole =
      name == nullptr ? "" : std::string(name->c_str(), std::min<size_t>(name->size(), kLongestName));
  return whole.substr(0, whole.find(';'));
}

absl::Status ReadOperator(Reading& reading, const lite::Operator& op, const OperatorMeaning& meaning) {
  RETURN_IF_ERROR(CheckTensorsExist(reading, op, meaning));
  Step step(reading, op);
  RETURN_IF_ERROR(CheckGrids(step, meaning.grids));
  reading.graph.SetScope(ShortName(step.result()));
  const Value first = meaning.read(step, meaning.name);
  RETURN_IF_ERROR(step.status());
  for (int i = 0; i < step.num_outputs(); ++i) {
    RETURN_IF_ERROR(Define(reading, op.outputs()->Get(i), first.node->output(first.port + i)));
  }
  return absl::OkStatus();
}

NamesByTensor SignatureNames(const lite::Model& model, bool of_inputs) {
  NamesByTensor names;
  for (int i = 0; i < CountOf(model.signature_defs()) && names.empty(); ++i) {
    const lite::SignatureDef& signature = *model.signature_defs()->Get(i);
    const auto* entries = of_inputs ? signature.inputs() : signature.outputs();
    if (signature.subgraph_index() != 0 || entries == nullptr) continue;
    for (const lite::TensorMap* entry : *entries) {
      if (entry->name() != nullptr) names.emplace(entry->tensor_index(), entry->name()->str());
    }
  }
  return names;
}

// Adds the inputs or the outputs, and the names of the quantized ones to `coded`.
absl::Status ReadInterface(Reading& reading, bool are_inputs, std::vector<std::string>& coded) {
  const NamesByTensor names = SignatureNames(reading.model, are_inputs);
  for (const int64_t index : IntsOf(are_inputs ? reading.subgraph.inputs() : reading.subgraph.outputs())) {
    ASSIGN_OR_RETURN(const lite::Tensor* tensor, reading.TensorAt(index));
    const std::string name = names.contains(index) ? names.at(index) : ShortName(*tensor);
    if (GridOf(*tensor)) coded.push_back(name);
    reading.graph.SetScope(name);
    if (are_inputs) {
      ASSIGN_OR_RETURN(const TensorType type, At("the input '" + name + "'", GraphTypeOf(*tensor)));
      RETURN_IF_ERROR(Define(reading, index, reading.graph.AddInput(name, type)));
    } else {
      ASSIGN_OR_RETURN(const Value value, reading.ValueAt(index));
      reading.graph.AddOutput(name, value);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<MetaGraph> ReadMainSubgraph(const lite::Model& model) {
  if (CountOf(model.subgraphs()) == 0) return InvalidArgument("it holds no graph");
  const lite::SubGraph& subgraph = *model.subgraphs()->Get(0);
  Reading reading{model, subgraph, std::vector<Value>(CountOf(subgraph.tensors()))};
  std::vector<std::string> coded;
  RETURN_IF_ERROR(ReadInterface(reading, /*are_inputs=*/true, coded));
  for (int i = 0; i < CountOf(subgraph.operators()); ++i) {
    const lite::Operator& op = *subgraph.operators()->Get(i);
    ASSIGN_OR_RETURN(const OperatorMeaning* meaning, At(absl::StrCat("operator ", i), MeaningOf(model, op)));
    RETURN_IF_ERROR(At(absl::StrFormat("operator %d (%s)", i, lite::EnumNameBuiltinOperator(meaning->op)),
                       ReadOperator(reading, op, *meaning)));
  }
  RETURN_IF_ERROR(ReadInterface(reading, /*are_inputs=*/false, coded));
  ASSIGN_OR_RETURN(MetaGraph result, std::move(reading.graph).Finish(Container::kTflite));
  if (!coded.empty()) {
    result.notes.push_back(
        absl::StrFormat("In the file, '%s' holds codes; here it holds the floats that they stand for.",
                        absl::StrJoin(coded, "' and '")));
  }
  return result;
}

}  // namespace
}  // namespace tflite_reader

bool IsTflite(absl::string_view bytes) { return bytes.size() >= 8 && lite::ModelBufferHasIdentifier(bytes.data()); }

absl::StatusOr<MetaGraph> ReadTflite(absl::string_view bytes) {
  constexpr flatbuffers::uoffset_t kMostDepth = 64;
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return Unsupported("it exceeds the 2 GiB of a FlatBuffer");
  // A table takes four bytes, so only a file that points to the same ones again and again has more than this.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), kMostDepth,
                                 bytes.size() / 4);
  if (!lite::VerifyModelBuffer(verifier)) {
    return InvalidArgument(
        "it is a damaged or truncated TensorFlow Lite model; copy it again in binary mode, or convert it again");
  }
  return tflite_reader::ReadMainSubgraph(*lite::GetModel(bytes.data()));
}

}  // namespace quantize
