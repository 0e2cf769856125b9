#include "rewriter/formats/onnx/read_onnx.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "rewriter/formats/onnx/importer.h"

namespace quantize {
namespace onnx {
namespace {

// Between these the operators that we read keep their inputs, attributes and meaning.
constexpr int64_t kOldestOpset = 13;
constexpr int64_t kNewestOpset = 17;

absl::flat_hash_map<absl::string_view, OpReading> ReadingsByOp() {
  absl::flat_hash_map<absl::string_view, OpReading> readings;
  for (const auto family : {LayerReadings, MathReadings, ArrayReadings}) {
    for (const OpReading& reading : family()) {
      for (const absl::string_view op : absl::StrSplit(reading.ops, ' ')) readings.emplace(op, reading);
    }
  }
  return readings;
}

absl::StatusOr<std::optional<ImportedGrid>> DeclaredGrid(const File& file, const Port& port) {
  const auto scale = file.metadata.find(port.name + kScaleKey);
  const auto zero_point = file.metadata.find(port.name + kZeroPointKey);
  if (scale == file.metadata.end() || zero_point == file.metadata.end()) return std::nullopt;
  ImportedGrid grid{port.type.dtype, {0}, {0}};
  if (!absl::SimpleAtof(scale->second, grid.scales.data()) ||
      !absl::SimpleAtoi(zero_point->second, grid.zero_points.data())) {
    return InvalidArgument("its scale or zero point in the metadata is no number");
  }
  return grid;
}

absl::Status ImportInput(Importer& in, const File& file, const Port& port) {
  ASSIGN_OR_RETURN(const std::optional<ImportedGrid> grid, DeclaredGrid(file, port));
  Value value = in.AddInput(port.name, {grid ? DType::kFloat : port.type.dtype, port.type.shape});
  if (grid) {
    in.SetScope(port.name);
    ASSIGN_OR_RETURN(value, in.Round(value, *grid));
  }
  in.Define(port.name, {.value = value, .dtype = port.type.dtype, .grid = grid});
  return absl::OkStatus();
}

absl::Status ImportOperation(Importer& in, const Operation& operation, const OpReading& reading) {
  if (operation.outputs.empty()) return InvalidArgument("it has no output");
  in.Begin(operation);
  for (int i = 0; i < std::max(reading.inputs, in.num_inputs()); ++i) {
    if (i < reading.inputs && !in.Has(i)) return InvalidArgument("it lacks input %d", i);
    if (in.Has(i) && !in.Knows(operation.inputs[i])) {
      return InvalidArgument("no earlier node computes its input '%s'", operation.inputs[i]);
    }
  }
  for (const Name& output : operation.outputs) {
    if (in.Knows(output)) return InvalidArgument("its output '%s' is defined twice", output);
  }
  return reading.read(in);
}

// Codes are read as the user would, by the grid in the metadata.
absl::Status ImportOutput(Importer& in, const File& file, const Port& port) {
  if (!in.Knows(port.name)) return InvalidArgument("no node computes it");
  if (in.TypeOf(port.name) != port.type.dtype) {
    return InvalidArgument("it is declared as %s, but is %s", ToString(port.type.dtype),
                           ToString(in.TypeOf(port.name)));
  }
  ASSIGN_OR_RETURN(const std::optional<ImportedGrid> grid, DeclaredGrid(file, port));
  in.SetScope(port.name);
  in.AddOutput(port.name, grid ? in.Dequantized(port.name, *grid) : in.Plain(port.name));
  return absl::OkStatus();
}

absl::StatusOr<MetaGraph> Import(const File& file) {
  if (file.opset < kOldestOpset || file.opset > kNewestOpset) {
    return Unsupported("it is an ONNX model of operator set %d, and only %d to %d are read", file.opset, kOldestOpset,
                       kNewestOpset);
  }
  Importer in;
  for (const auto& [name, value] : file.initializers) in.Define(name, {.dtype = value.dtype(), .stored = value});
  for (const Port& port : file.inputs) {
    if (!in.Knows(port.name)) RETURN_IF_ERROR(At("input '" + port.name + "'", ImportInput(in, file, port)));
  }
  const absl::flat_hash_map<absl::string_view, OpReading> readings = ReadingsByOp();
  for (const Operation& operation : file.operations) {
    const auto reading = readings.find(operation.op);
    RETURN_IF_ERROR(At(absl::StrFormat("node '%s' (%s)", operation.name, operation.op),
                       reading != readings.end()
                           ? ImportOperation(in, operation, reading->second)
                           : Unsupported("only the ONNX operators that quantize writes are read; name the TensorFlow "
                                         "model that this was made from")));
  }
  for (const Port& port : file.outputs) RETURN_IF_ERROR(At("output '" + port.name + "'", ImportOutput(in, file, port)));
  return std::move(in).Finish(Container::kOnnx);
}

}  // namespace
}  // namespace onnx

absl::StatusOr<MetaGraph> ReadOnnx(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const onnx::File file, onnx::ParseFile(bytes));
  return onnx::Import(file);
}

}  // namespace quantize
