#include "rewriter/formats/data/sample_file.h"

#include <algorithm>

namespace quantize {

bool TakesSample(const DataInput& input, const Dims& sample) {
  const Shape& shape = input.type.shape;
  if (shape.rank() == 0) return sample.empty();
  return Unify(shape, WithBatch(kUnknownDim, sample)).has_value();
}

Dims WithBatch(int64_t count, Dims sample) {
  sample.insert(sample.begin(), count);
  return sample;
}

absl::StatusOr<Tensor> ConvertFor(const DataInput& input, const Tensor& tensor) {
  const DType dtype = input.type.dtype;
  if (dtype == tensor.dtype() || dtype == DType::kUnknown) return tensor;
  const auto is_real = [](DType type) { return IsFloating(type) || IsInteger(type) || type == DType::kBool; };
  if (!is_real(dtype) || !is_real(tensor.dtype())) {
    return InvalidArgument("the data is %s, but %s", ToString(tensor.dtype()), Describe(input));
  }
  Tensor converted = tensor.CastTo(dtype);
  if (IsFloating(dtype)) return converted;
  const Tensor before = tensor.CastTo(DType::kDouble);
  const Tensor after = converted.CastTo(DType::kDouble);
  const std::span<const double> values = before.values<double>();
  const auto lost = std::mismatch(values.begin(), values.end(), after.data<double>()).first;
  if (lost == values.end()) return converted;
  return InvalidArgument("the data holds %g, but %s, which has no such value; scale and round it", *lost,
                         Describe(input));
}

std::string Describe(const DataInput& input) {
  return absl::StrCat("input '", input.name, "' takes ", ToString(input.type));
}

}  // namespace quantize
