#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace quantize {

// The numbers are TensorFlow's. An attribute may hold one that is not listed, such as a reference type.
enum class DType : int {
  kUnknown = 0,
  kFloat = 1,
  kDouble = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kQint8 = 11,
  kQuint8 = 12,
  kQint32 = 13,
  kBfloat16 = 14,
  kQint16 = 15,
  kQuint16 = 16,
  kUint16 = 17,
  kComplex128 = 18,
  kHalf = 19,
  kResource = 20,
  kVariant = 21,
  kUint32 = 22,
  kUint64 = 23,
};

std::string ToString(DType dtype);

// Bytes per element; 0 for strings, handles and types we do not know.
size_t SizeOf(DType dtype);

// DT_FLOAT_REF gives kFloat.
DType WithoutRef(DType dtype);

// The plain integer type that stores a quantized one; any other type is returned as it is.
DType StorageOf(DType dtype);

bool IsFloating(DType dtype);
bool IsQuantized(DType dtype);
// True for quantized types too.
bool IsInteger(DType dtype);

template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) return DType::kFloat;
  if constexpr (std::is_same_v<T, double>) return DType::kDouble;
  if constexpr (std::is_same_v<T, bool>) return DType::kBool;
  if constexpr (std::is_same_v<T, int8_t>) return DType::kInt8;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::kUint8;
  if constexpr (std::is_same_v<T, int16_t>) return DType::kInt16;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::kUint16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::kInt32;
  if constexpr (std::is_same_v<T, uint32_t>) return DType::kUint32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::kInt64;
  if constexpr (std::is_same_v<T, uint64_t>) return DType::kUint64;
  if constexpr (std::is_same_v<T, std::string>) return DType::kString;
  return DType::kUnknown;
}

}  // namespace quantize
