#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewriter/formats/onnx/file.h"

namespace quantize::onnx {

// The operator set that we write.
inline constexpr int64_t kOpset = 17;

// Collects the operations and constants of a model, under unique names.
class Builder {
 public:
  // No tensor gets these names, which are those of the model's inputs and outputs.
  explicit Builder(const Names& reserved);

  // Later operations are named below this.
  void SetScope(std::string scope) { scope_ = std::move(scope); }

  Name Add(absl::string_view op, Names inputs, Attrs attrs = {});
  Names AddWithOutputs(size_t outputs, absl::string_view op, Names inputs, Attrs attrs = {});

  // Equal tensors are stored once.
  Name Const(const Tensor& value);
  Name UnsharedConst(Tensor value);
  Name Scalar(double value, DType dtype = DType::kFloat);
  // An int64 vector.
  Name Indices(const Ints& values) { return Const(Tensor::Vector(values)); }
  // Null unless the name is a constant's.
  const Tensor* FindConstant(const Name& name) const;

  // These four give a constant for a constant. One of `dims` may be -1.
  Name Cast(const Name& x, DType dtype);
  Name Reshape(const Name& x, const Dims& dims);
  Name Transpose(const Name& x, const Ints& permutation);
  // Elements of a vector.
  Name Pick(const Name& x, const Ints& indices);

  Name Unsqueeze(const Name& x, const Ints& axes);
  Name Concat(Names parts, int64_t axis) { return Add("Concat", std::move(parts), {{"axis", axis}}); }
  // The element or slice at one index, without that axis.
  Name At(const Name& x, int64_t axis, const Name& index) { return Add("Gather", {x, index}, {{"axis", axis}}); }
  Name Slice(const Name& x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);

  // Moves what the outputs depend on into `file`. The tensors `results` get the names of file.outputs.
  void Finish(const Names& results, File& file) &&;

 private:
  Name UniqueName(absl::string_view suffix);

  std::string scope_;
  // For each name in use, the last number that was appended to it.
  std::map<Name, int> taken_;
  std::vector<Operation> operations_;
  std::map<Name, Tensor> constants_;
  // By a hash of their elements.
  std::multimap<size_t, Name> constant_names_;
};

// The bounds of a slice that runs to the end of its axis, forwards and backwards.
inline constexpr int64_t kLastIndex = INT64_MAX;
inline constexpr int64_t kBeforeFirstIndex = -INT64_MAX;

}  // namespace quantize::onnx
