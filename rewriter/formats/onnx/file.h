#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewriter/graph/attr.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor_type.h"

// An ONNX model as plain data, so that its writer and reader need no protobuf.
namespace quantize::onnx {

// Of a tensor. An empty one stands for an optional input that is left out.
using Name = std::string;
using Names = std::vector<Name>;

struct Operation {
  std::string name;
  // With its domain in front, unless that is the standard one.
  std::string op;
  Names inputs;
  Names outputs;
  // Of type int64_t, float, std::string or Ints. Cast's `to` is a DType.
  Attrs attrs;

  template <class T>
  T attr(absl::string_view key, std::type_identity_t<T> fallback = T()) const {
    const T* value = FindAttr<T>(attrs, key);
    return value != nullptr ? *value : fallback;
  }
};

// An input or output of the model.
struct Port {
  Name name;
  TensorType type;
  // What the free axes are called, by axis. They are written, not read.
  std::map<int, std::string> axis_names;
};

struct Initializer {
  Name name;
  Tensor value;
};

struct File {
  int64_t opset = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Initializer> initializers;
  // Producers first.
  std::vector<Operation> operations;
  std::map<std::string, std::string> metadata;
};

// After the name of an input or output that holds codes, these make the keys of its grid in the metadata.
inline constexpr char kScaleKey[] = ".scale";
inline constexpr char kZeroPointKey[] = ".zero_point";

bool CanStore(DType dtype);

// Fails beyond protobuf's limit of 2 GiB.
absl::StatusOr<std::string> SerializeFile(const File& file);

// Checks the tensors' sizes, and nothing of what the operations mean.
absl::StatusOr<File> ParseFile(absl::string_view bytes);

}  // namespace quantize::onnx
