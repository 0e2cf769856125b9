#include "passes/targets/tflite/model_builder.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "passes/targets/tflite/operator_versions.h"

namespace quantize::tflite {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

constexpr uint32_t kSchemaVersion = 3;
constexpr size_t kBufferAlignment = 16;

Offset<lite::QuantizationParameters> WriteQuantization(FlatBufferBuilder& file, const TensorSpec& spec) {
  const std::vector<float> scales = spec.grid ? std::vector{spec.grid->scale} : spec.channel_scales;
  if (scales.empty()) return 0;
  const std::vector<int64_t> zero_points(scales.size(), spec.grid ? spec.grid->zero_point - 128 : 0);
  return lite::CreateQuantizationParametersDirect(file, &scales, &zero_points, 0, spec.channel_axis);
}

// Numbers tensors as they are first met, and stores equal constants once, such as the weights of an unrolled loop.
class TensorWriter {
 public:
  TensorWriter(FlatBufferBuilder& file, const std::deque<TensorSpec>& specs)
      : file_(file), specs_(specs), numbers_(specs.size(), -1), buffers_{lite::CreateBuffer(file)} {}

  TensorIds Write(const TensorIds& ids) {
    TensorIds numbers;
    for (const TensorId id : ids) {
      if (numbers_[id] < 0) {
        numbers_[id] = static_cast<int32_t>(tensors_.size());
        tensors_.push_back(WriteTensor(specs_[id]));
      }
      numbers.push_back(numbers_[id]);
    }
    return numbers;
  }

  std::vector<Offset<lite::TensorMap>> WriteNames(const TensorIds& ids) {
    std::vector<Offset<lite::TensorMap>> names;
    for (const TensorId id : ids)
      names.push_back(lite::CreateTensorMapDirect(file_, specs_[id].name.c_str(), numbers_[id]));
    return names;
  }

  const std::vector<Offset<lite::Tensor>>& tensors() const { return tensors_; }
  const std::vector<Offset<lite::Buffer>>& buffers() const { return buffers_; }
  // Offsets have 31 bits. The margin is for the tables that follow.
  bool HasRoom(size_t bytes = 0) const { return !overflowed_ && file_.GetSize() + bytes < size_t{2'100'000'000}; }

 private:
  uint32_t WriteBuffer(absl::string_view bytes) {
    if (bytes.empty()) return 0;
    const auto [known, is_new] = buffer_numbers_.emplace(bytes, buffers_.size());
    if (!is_new) return known->second;
    overflowed_ = !HasRoom(bytes.size());
    if (overflowed_) return 0;
    file_.ForceVectorAlignment(bytes.size(), 1, kBufferAlignment);
    buffers_.push_back(
        lite::CreateBuffer(file_, file_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size())));
    return known->second;
  }

  Offset<lite::Tensor> WriteTensor(const TensorSpec& spec) {
    const uint32_t buffer = spec.constant ? WriteBuffer(spec.constant->bytes()) : 0;
    const Shape& shape = spec.extent.shape;
    const std::vector<int32_t> initial(spec.extent.initial.begin(), spec.extent.initial.end());
    const std::vector<int32_t> signature(shape.dims().begin(), shape.dims().end());
    const Offset<lite::QuantizationParameters> quantization = WriteQuantization(file_, spec);
    return lite::CreateTensorDirect(file_, &initial, *FileType(spec.dtype), buffer, spec.name.c_str(), quantization,
                                    false, 0, shape.has_rank() && !shape.is_static() ? &signature : nullptr,
                                    shape.has_rank());
  }

  FlatBufferBuilder& file_;
  const std::deque<TensorSpec>& specs_;
  std::vector<int32_t> numbers_;
  std::vector<Offset<lite::Tensor>> tensors_;
  std::vector<Offset<lite::Buffer>> buffers_;
  absl::flat_hash_map<absl::string_view, uint32_t> buffer_numbers_;
  bool overflowed_ = false;
};

std::vector<const Operation*> NeededOperations(const std::vector<Operation>& all, const TensorIds& outputs,
                                               size_t tensor_count) {
  std::vector<bool> is_read(tensor_count);
  for (const TensorId id : outputs) is_read[id] = true;
  std::vector<const Operation*> needed;
  for (const auto& step : std::views::reverse(all)) {
    if (std::none_of(step.outputs.begin(), step.outputs.end(), [&](TensorId id) { return is_read[id]; })) continue;
    for (const TensorId id : step.inputs) is_read[id] = true;
    needed.push_back(&step);
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

}  // namespace

std::optional<lite::TensorType> FileType(DType dtype) {
  using Type = lite::TensorType;
  constexpr std::pair<DType, Type> kTypes[] = {{DType::kFloat, Type::FLOAT32}, {DType::kInt32, Type::INT32},
                                               {DType::kInt64, Type::INT64},   {DType::kUint8, Type::UINT8},
                                               {DType::kInt8, Type::INT8},     {DType::kInt16, Type::INT16},
                                               {DType::kBool, Type::BOOL},     {DType::kComplex64, Type::COMPLEX64}};
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == dtype) return theirs;
  }
  return std::nullopt;
}

TensorId ModelBuilder::AddTensor(TensorSpec spec) {
  spec.name = scope_;
  tensors_.push_back(std::move(spec));
  return static_cast<TensorId>(tensors_.size()) - 1;
}

TensorId ModelBuilder::Constant(Tensor value) {
  return AddTensor({.dtype = value.dtype(), .extent = Extent::Fixed(value.dims()), .constant = value});
}

TensorId ModelBuilder::Indices(const Ints& values) { return Constant(Tensor::Vector(values).CastTo(DType::kInt32)); }

TensorId ModelBuilder::Apply(Op op, TensorIds inputs, TensorSpec output, Options options) {
  const TensorId result = AddTensor(std::move(output));
  AddOperation({op, std::move(inputs), {result}, options});
  return result;
}

absl::StatusOr<std::string> ModelBuilder::Serialize(const TensorIds& inputs, const TensorIds& outputs) && {
  TensorWriter writer(file_, tensors_);
  const TensorIds input_numbers = writer.Write(inputs);
  std::map<std::pair<Op, int>, uint32_t> code_numbers;
  std::vector<Offset<lite::OperatorCode>> codes;
  std::vector<Offset<lite::Operator>> operators;
  for (const Operation* step : NeededOperations(operations_, outputs, tensors_.size())) {
    const int version = OperatorVersion(*step, tensors_);
    const auto [code, is_new] = code_numbers.emplace(std::pair(step->op, version), codes.size());
    const auto short_code = static_cast<int8_t>(std::min(static_cast<int>(step->op), 127));
    if (is_new) codes.push_back(lite::CreateOperatorCode(file_, short_code, 0, version, step->op));
    const TensorIds reads = writer.Write(step->inputs);
    const TensorIds writes = writer.Write(step->outputs);
    if (!writer.HasRoom()) return InvalidArgument("the model exceeds the 2 GB that a FlatBuffer can hold");
    operators.push_back(
        lite::CreateOperatorDirect(file_, code->second, &reads, &writes, step->options.type, step->options.table));
  }
  const TensorIds output_numbers = writer.Write(outputs);
  const std::vector subgraphs = {
      lite::CreateSubGraphDirect(file_, &writer.tensors(), &input_numbers, &output_numbers, &operators, "main")};
  const auto input_names = writer.WriteNames(inputs);
  const auto output_names = writer.WriteNames(outputs);
  const std::vector signatures = {
      lite::CreateSignatureDefDirect(file_, &input_names, &output_names, "serving_default")};
  lite::FinishModelBuffer(file_, lite::CreateModelDirect(file_, kSchemaVersion, &codes, &subgraphs, "quantize",
                                                         &writer.buffers(), &signatures));
  return std::string(reinterpret_cast<const char*>(file_.GetBufferPointer()), file_.GetSize());
}

}  // namespace quantize::tflite
