#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "rewriter/graph/tensor.h"

namespace quantize {

// An attribute that names a library function.
struct FunctionRef {
  std::string name;
  // The whole NameAttrList, if it binds attributes too.
  std::string serialized;

  bool operator==(const FunctionRef&) const = default;
};

// A serialized AttrValue that no other alternative holds without loss.
struct OpaqueAttr {
  std::string serialized;

  bool operator==(const OpaqueAttr&) const = default;
};

using Ints = std::vector<int64_t>;

// An empty list has no element type in a file; it is read as empty Ints.
using Attr = std::variant<OpaqueAttr, int64_t, float, bool, std::string, DType, Shape, Tensor, FunctionRef, Ints,
                          std::vector<float>, std::vector<bool>, std::vector<std::string>, std::vector<DType>,
                          std::vector<Shape>, std::vector<FunctionRef>>;

using Attrs = std::map<std::string, Attr, std::less<>>;

// Null if the attribute is absent or of another type.
template <class T>
const T* FindAttr(const Attrs& attrs, absl::string_view name) {
  const auto found = attrs.find(name);
  return found == attrs.end() ? nullptr : std::get_if<T>(&found->second);
}

}  // namespace quantize
