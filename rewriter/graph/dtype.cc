#include "rewriter/graph/dtype.h"

#include <array>

namespace quantize {
namespace {

constexpr int kRefOffset = 100;

struct Description {
  const char* name;
  size_t size;
};

constexpr std::array<Description, 24> kDescriptions = {{
    {"unknown", 0},     {"float", 4},  {"double", 8},    {"int32", 4},   {"uint8", 1},   {"int16", 2},
    {"int8", 1},        {"string", 0}, {"complex64", 8}, {"int64", 8},   {"bool", 1},    {"qint8", 1},
    {"quint8", 1},      {"qint32", 4}, {"bfloat16", 2},  {"qint16", 2},  {"quint16", 2}, {"uint16", 2},
    {"complex128", 16}, {"half", 2},   {"resource", 0},  {"variant", 0}, {"uint32", 4},  {"uint64", 8},
}};

bool IsDescribed(DType dtype) { return static_cast<size_t>(dtype) < kDescriptions.size(); }

}  // namespace

std::string ToString(DType dtype) {
  if (IsDescribed(dtype)) return kDescriptions[static_cast<int>(dtype)].name;
  if (IsDescribed(WithoutRef(dtype))) return ToString(WithoutRef(dtype)) + "_ref";
  return "type" + std::to_string(static_cast<int>(dtype));
}

size_t SizeOf(DType dtype) { return IsDescribed(dtype) ? kDescriptions[static_cast<int>(dtype)].size : 0; }

DType WithoutRef(DType dtype) {
  const int number = static_cast<int>(dtype);
  return number > kRefOffset ? static_cast<DType>(number - kRefOffset) : dtype;
}

DType StorageOf(DType dtype) {
  switch (dtype) {
    case DType::kQint8:
      return DType::kInt8;
    case DType::kQuint8:
      return DType::kUint8;
    case DType::kQint16:
      return DType::kInt16;
    case DType::kQuint16:
      return DType::kUint16;
    case DType::kQint32:
      return DType::kInt32;
    default:
      return dtype;
  }
}

bool IsFloating(DType dtype) {
  return dtype == DType::kFloat || dtype == DType::kDouble || dtype == DType::kHalf || dtype == DType::kBfloat16;
}

bool IsQuantized(DType dtype) { return StorageOf(dtype) != dtype; }

bool IsInteger(DType dtype) {
  return SizeOf(dtype) > 0 && !IsFloating(dtype) && dtype != DType::kBool && dtype != DType::kComplex64 &&
         dtype != DType::kComplex128;
}

}  // namespace quantize
