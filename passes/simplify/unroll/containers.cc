#include <algorithm>
#include <numeric>

#include "passes/simplify/queries.h"
#include "passes/simplify/unroll/trace.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

using Elements = std::vector<Value>;

constexpr int64_t kMostContainerElements = 1 << 16;

class ContainerOp {
 public:
  ContainerOp(const Node& node, const std::vector<Traced>& inputs, Trace& trace)
      : node_(node), inputs_(inputs), trace_(trace) {
    // An array changes in place, and a list is a value.
    const std::shared_ptr<Elements>& given = inputs[0].elements;
    elements_ =
        given != nullptr && IsArray() ? given : std::make_shared<Elements>(given != nullptr ? *given : Elements());
  }

  absl::StatusOr<std::vector<Traced>> Run() {
    if (node_.IsAnyOf({"TensorArrayV3", "TensorListReserve", "TensorListResize"})) {
      ASSIGN_OR_RETURN(const Ints size, Known(IsArray() ? 0 : 1));
      elements_->resize(size.at(0));
      if (IsArray()) return std::vector<Traced>{{{}, elements_}, {{}, elements_}};
    } else if (node_.IsAnyOf({"TensorArrayWriteV3", "TensorListSetItem"})) {
      ASSIGN_OR_RETURN(const Ints index, Known(1));
      At(index.at(0)) = inputs_[2].value;
    } else if (node_.Is("TensorListPushBack")) {
      elements_->push_back(inputs_[1].value);
    } else if (node_.IsAnyOf({"TensorArrayScatterV3", "TensorListScatter", "TensorListScatterV2"})) {
      ASSIGN_OR_RETURN(const Ints indices, Known(1));
      if (node_.Is("TensorListScatterV2")) elements_->resize(Known(3).value_or(Ints{0}).at(0));
      RETURN_IF_ERROR(Scatter(inputs_[IsArray() ? 2 : 0].value, indices));
    } else if (node_.Is("TensorListFromTensor")) {
      const int64_t rows = inputs_[0].value.shape().dim(0);
      if (rows < 0 || rows > kMostContainerElements) return Unsupported("its number of rows is unknown or too large");
      elements_->resize(rows);
      RETURN_IF_ERROR(Scatter(inputs_[0].value, AllIndices()));
    } else if (!node_.Is("EmptyTensorList")) {
      ASSIGN_OR_RETURN(const Value result, Read());
      return std::vector<Traced>{{result}};
    }
    return std::vector<Traced>{{{}, elements_}};
  }

 private:
  bool IsArray() const { return node_.op().starts_with("TensorArray"); }

  absl::StatusOr<Ints> Known(int index) const {
    const std::optional<Ints> numbers = ConstantInts(inputs_[index].value);
    const auto is_usable = [](int64_t number) { return number >= 0 && number <= kMostContainerElements; };
    if (numbers && !numbers->empty() && std::all_of(numbers->begin(), numbers->end(), is_usable)) return *numbers;
    return Unsupported("its size or index is unknown or too large");
  }

  Value& At(int64_t index) {
    if (index >= std::ssize(*elements_)) elements_->resize(index + 1);
    return (*elements_)[index];
  }

  Ints AllIndices() const {
    Ints indices(elements_->size());
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }

  absl::Status Scatter(Value rows, const Ints& indices) {
    ASSIGN_OR_RETURN(
        const Elements parts,
        trace_.Add("Unpack", {rows}, {{"T", rows.dtype()}, {"axis", int64_t{0}}, {"num", std::ssize(indices)}}));
    for (size_t i = 0; i < indices.size(); ++i) At(indices[i]) = parts[i];
    return absl::OkStatus();
  }

  absl::StatusOr<Value> Get(int64_t index) {
    if (index < std::ssize(*elements_) && (*elements_)[index]) return (*elements_)[index];
    const auto other = std::find_if(elements_->begin(), elements_->end(), [](Value x) { return static_cast<bool>(x); });
    if (index >= std::ssize(*elements_) || other == elements_->end()) return Unsupported("it reads an unset element");
    ASSIGN_OR_RETURN(const Elements zeros, trace_.Add("ZerosLike", {*other}, {{"T", other->dtype()}}));
    return zeros[0];
  }

  absl::StatusOr<Value> Read() {
    if (node_.IsAnyOf({"TensorArraySizeV3", "TensorListLength"})) {
      return trace_.Constant(Tensor::Scalar(static_cast<int32_t>(elements_->size())));
    }
    const bool reads_one = node_.IsAnyOf({"TensorArrayReadV3", "TensorListGetItem"});
    if (!reads_one && !node_.IsAnyOf({"TensorArrayGatherV3", "TensorListGather", "TensorListStack"})) {
      return Unsupported("it has no form without a loop");
    }
    ASSIGN_OR_RETURN(const Ints indices, node_.Is("TensorListStack") ? AllIndices() : Known(1));
    if (indices.empty()) return Unsupported("it stacks no elements");
    Elements parts;
    for (const int64_t index : indices) {
      ASSIGN_OR_RETURN(parts.emplace_back(), Get(index));
    }
    if (reads_one) return parts[0];
    ASSIGN_OR_RETURN(
        const Elements stacked,
        trace_.Add("Pack", parts, {{"T", parts[0].dtype()}, {"axis", int64_t{0}}, {"N", std::ssize(parts)}}));
    return stacked[0];
  }

  const Node& node_;
  const std::vector<Traced>& inputs_;
  Trace& trace_;
  std::shared_ptr<Elements> elements_;
};

}  // namespace

bool IsContainerOp(const Node& node) {
  return node.num_inputs() > 0 &&
         (node.op().starts_with("TensorArray") || node.op().starts_with("TensorList") || node.Is("EmptyTensorList"));
}

absl::StatusOr<std::vector<Traced>> TraceContainerOp(const Node& node, const std::vector<Traced>& inputs,
                                                     Trace& trace) {
  if (!TraitsOf(node).known) return Unsupported("it has no form without a loop");
  return ContainerOp(node, inputs, trace).Run();
}

}  // namespace quantize::simplify
