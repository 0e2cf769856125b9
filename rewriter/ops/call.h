#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "rewriter/graph/node.h"
#include "rewriter/graph/status.h"

// Refuses a node whose inputs or attributes do not fit its op.
#define REQUIRE(condition, ...)                            \
  do {                                                     \
    if (!(condition)) return InvalidArgument(__VA_ARGS__); \
  } while (false)

namespace quantize::ops {

using PartialInts = std::vector<std::optional<int64_t>>;
using Result = absl::StatusOr<Tensor>;
using Results = absl::StatusOr<std::vector<Tensor>>;

// Inference follows the elements of integer tensors up to this size.
inline constexpr int64_t kMaxTrackedElements = 64;

// One application of an op, to types or to tensors. An op is a single function of a Call: it checks what is known of
// its inputs, derives its output types, and hands them to Yield() with the code that computes the tensors. That code
// runs only in evaluation, where everything is known, so it may rely on every check before it.
class Call {
 public:
  // For inference. `producer` is the version of the graph.
  Call(const Node& node, int producer);
  // For evaluation.
  Call(const Node& node, std::span<const Tensor> inputs);
  ~Call();

  const Node& node() const { return node_; }
  int producer() const { return producer_; }
  template <class T>
  T attr(absl::string_view name, std::type_identity_t<T> fallback = T()) const {
    return node_.attr<T>(name, std::move(fallback));
  }
  DType type_attr(absl::string_view name, DType fallback = DType::kUnknown) const;

  int num_inputs() const { return static_cast<int>(types_.size()); }
  const TensorType& type(int index) const { return types_[index]; }
  TensorType& mutable_type(int index) { return types_[index]; }
  DType dtype(int index) const { return types_[index].dtype; }
  const Shape& shape(int index) const { return types_[index].shape; }
  int64_t dim(int index, int axis) const { return shape(index).dim(axis); }

  // An input's value, if it is known.
  std::optional<Tensor> known(int index) const;
  std::optional<Ints> ints(int index) const;
  std::optional<int64_t> integer(int index) const;
  // As much as is known of an integer input, if its length is.
  std::optional<PartialInts> partial_ints(int index) const;
  // The shape that an input spells.
  absl::StatusOr<Shape> AsShape(int index) const;

  bool evaluating() const { return evaluating_; }
  // These three are for evaluation only.
  const Tensor& input(int index) const { return inputs_[index]; }
  Tensor floats(int index) const { return inputs_[index].CastTo(DType::kFloat); }
  float scalar(int index) const { return floats(index).floats()[0]; }

  // Adds an output. What `compute` returns is cast to the type, and reshaped to the shape if that is static; it does
  // not run for an output without elements.
  absl::Status Yield(DType dtype, const Shape& shape, absl::FunctionRef<Result()> compute);
  absl::Status Yield(TensorType type, absl::FunctionRef<Result()> compute);
  // The same for outputs that are computed together. `compute` always runs.
  absl::Status YieldAll(std::vector<TensorType> types, absl::FunctionRef<Results()> compute);
  // Adds an output that is an input, unchanged.
  absl::Status Forward(int index);
  // Adds an output that is only ever inferred.
  absl::Status Declare(TensorType type);

  std::vector<TensorType>& output_types() { return output_types_; }
  std::vector<Tensor>& outputs() { return outputs_; }

 private:
  absl::Status Accept(const TensorType& type, const Tensor& tensor);

  const Node& node_;
  int producer_ = 0;
  bool evaluating_ = false;
  std::span<const Tensor> inputs_;
  std::vector<TensorType> types_;
  std::vector<TensorType> output_types_;
  std::vector<Tensor> outputs_;
};

// Whether inference follows the elements of such a tensor.
bool IsTracked(const TensorType& type);

// Everything that inference can hold about a known tensor.
TensorType TypeOf(const Tensor& tensor);

// The elements of a tracked type as a tensor, with `stand_in` for those that are unknown.
Tensor ElementsOr(const TensorType& type, int64_t stand_in);

}  // namespace quantize::ops
