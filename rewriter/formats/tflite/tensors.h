#pragma once

#include <optional>

#include "rewriter/formats/imported_graph.h"
#include "rewriter/formats/schema/tflite_generated.h"

// The tensors of a verified TensorFlow Lite file. Verification covers its layout, and none of its numbers.
namespace quantize::tflite_reader {

// Any list of a FlatBuffer may be absent.
template <class T>
int CountOf(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : static_cast<int>(list->size());
}
inline Ints IntsOf(const flatbuffers::Vector<int32_t>* list) {
  return list == nullptr ? Ints() : Ints(list->begin(), list->end());
}

// kUnknown for a type that we do not read.
DType DTypeFor(lite::TensorType type);

// Nothing unless the tensor is quantized.
std::optional<ImportedGrid> GridOf(const lite::Tensor& tensor);

// As the graph sees it: a quantized tensor is float.
absl::StatusOr<TensorType> GraphTypeOf(const lite::Tensor& tensor);

bool IsStored(const lite::Model& model, const lite::Tensor& tensor);
// The elements of a constant, as they are in the file.
absl::StatusOr<Tensor> StoredElements(const lite::Model& model, const lite::Tensor& tensor);
// The same, but reals for a quantized one.
absl::StatusOr<Tensor> StoredValues(const lite::Model& model, const lite::Tensor& tensor);

// Turns [O, ...] into [..., O], for at least one element of one byte.
Tensor FirstAxisLast(const Tensor& codes);

}  // namespace quantize::tflite_reader
