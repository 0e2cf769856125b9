// BatchToSpaceND(Conv(SpaceToBatchND(x, block, paddings)), block, crops)  =>  Conv(Pad(x, paddings - crops))
//
// with the block as its dilations, for a VALID convolution of stride 1, plain or depthwise. A bias, clamps, and the
// ExpandDims and Squeeze of a 1-D convolution may lie in between. Paddings and crops may be computed at run time, as
// long as their difference is provably constant.

#include <algorithm>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/ops/window.h"

namespace quantize::simplify {
namespace {

// A constant plus a weighted sum of elements of integer tensors that we know nothing more about.
class LinearForm {
 public:
  void Add(int64_t weight, Value tensor, int64_t index, int depth = kMostDepth) {
    const Node& node = *tensor.node;
    if (const Tensor* constant = tensor.constant(); constant != nullptr && index < constant->size()) {
      constant_ += weight * constant->ToInts()[index];
    } else if (depth == 0 || !Expand(weight, node, index, depth - 1)) {
      AddUnknown(weight, tensor, index);
    }
  }

  std::optional<int64_t> AsConstant() const { return terms_.empty() ? std::optional(constant_) : std::nullopt; }

 private:
  static constexpr int kMostDepth = 12;

  struct Term {
    Value tensor;
    int64_t index;
    int64_t weight;
  };

  bool Expand(int64_t weight, const Node& node, int64_t index, int depth) {
    if (node.IsAnyOf({"Add", "AddV2", "Sub"})) return ExpandSum(weight, node, index, depth);
    if (node.Is("StridedSlice")) return ExpandSlice(weight, node, index, depth);
    const bool joins_rows = node.Is("Pack") ? node.attr<int64_t>("axis") == 0
                                            : node.Is("ConcatV2") && AllEqual(ConstantInts(node.inputs().back()), 0);
    if (!joins_rows && !IsReshaping(node) && !node.Is("Identity")) return false;
    for (const Value part : node.inputs()) {
      const int64_t count = part.shape().num_elements();
      if (count < 0) return false;
      if (index < count) {
        Add(weight, part, index, depth);
        return true;
      }
      index -= count;
    }
    return false;
  }

  bool ExpandSum(int64_t weight, const Node& node, int64_t index, int depth) {
    const int64_t count = node.output().shape().num_elements();
    const int64_t left = node.input(0).shape().num_elements();
    const int64_t right = node.input(1).shape().num_elements();
    if (count <= 0 || (left != 1 && left != count) || (right != 1 && right != count)) return false;
    Add(weight, node.input(0), index % left, depth);
    Add(node.Is("Sub") ? -weight : weight, node.input(1), index % right, depth);
    return true;
  }

  // A run of rows.
  bool ExpandSlice(int64_t weight, const Node& node, int64_t index, int depth) {
    const Shape& shape = node.input(0).shape();
    const std::optional<Ints> begin = ConstantInts(node.input(1));
    if (!shape.is_static() || shape.dim(0) <= 0 || !begin || begin->size() != 1 || begin->front() < 0) return false;
    if (!AllEqual(ConstantInts(node.input(3)), 1)) return false;
    if (node.attr<int64_t>("ellipsis_mask") != 0 || node.attr<int64_t>("new_axis_mask") != 0) return false;
    const int64_t first_row = (node.attr<int64_t>("begin_mask") & 1) != 0 ? 0 : begin->front();
    Add(weight, node.input(0), first_row * (shape.num_elements() / shape.dim(0)) + index, depth);
    return true;
  }

  void AddUnknown(int64_t weight, Value tensor, int64_t index) {
    const auto found = std::find_if(terms_.begin(), terms_.end(),
                                    [&](const Term& term) { return term.tensor == tensor && term.index == index; });
    if (found == terms_.end()) {
      terms_.push_back({tensor, index, weight});
    } else if ((found->weight += weight) == 0) {
      terms_.erase(found);
    }
  }

  int64_t constant_ = 0;
  std::vector<Term> terms_;
};

std::optional<Ints> BlockOf(const Node& node) {
  if (node.num_inputs() == 3) return ConstantInts(node.input(1));
  return Ints(2, node.attr<int64_t>("block_size"));
}

// The nodes around a convolution that works on a batch of subsampled images.
struct Sandwich {
  const Node* to_batch = nullptr;
  // The ExpandDims of a 1-D convolution, and the axis that it inserts.
  const Node* expand = nullptr;
  int64_t new_axis = 4;
  std::vector<const Node*> tail;
  const Node* to_space = nullptr;
};

std::optional<Sandwich> SandwichAround(const Node& conv) {
  Sandwich sandwich{.to_batch = conv.input(0).node};
  Ints inserted;
  if (sandwich.to_batch->Is("ExpandDims")) {
    sandwich.expand = std::exchange(sandwich.to_batch, sandwich.to_batch->input(0).node);
    inserted = ConstantAxes(sandwich.expand->input(1), 4).value_or(Ints());
    if (inserted.size() != 1 || inserted[0] == 0) return std::nullopt;
    sandwich.new_axis = inserted[0];
  }
  if (!sandwich.to_batch->IsAnyOf({"SpaceToBatchND", "SpaceToBatch"})) return std::nullopt;
  for (const Node* next = NextInChain(conv.output()); next != nullptr; next = NextInChain(next->output())) {
    if (next->IsAnyOf({"BatchToSpaceND", "BatchToSpace"})) {
      sandwich.to_space = next;
      break;
    }
    if (next->Is("Squeeze") && !inserted.empty() && NormalizeAxes(next->attr<Ints>("squeeze_dims"), 4) == inserted) {
      inserted.clear();
    } else if (!next->Is("BiasAdd") && !MatchClamp(*next) && !IsPerTensorFakeQuant(*next)) {
      break;
    }
    sandwich.tail.push_back(next);
  }
  if (sandwich.to_space == nullptr || !inserted.empty()) return std::nullopt;
  return sandwich;
}

Outcome RespellDilation(const Node& conv, Patch& patch) {
  if (!conv.IsAnyOf({"Conv2D", "DepthwiseConv2dNative"})) return Outcome::NoMatch();
  const std::optional<Sandwich> sandwich = SandwichAround(conv);
  if (!sandwich) return Outcome::NoMatch();
  const std::optional<Ints> block = BlockOf(*sandwich->to_batch);
  if (!block || block != BlockOf(*sandwich->to_space)) return Outcome::Decline("its blocks are not one constant");
  const absl::StatusOr<Window> window = Window::Parse(conv);
  if (!window.ok() || window->padding != Padding::kValid || window->strides != Window().strides ||
      window->dilations != Window().dilations) {
    return Outcome::Decline("it has padding, strides or dilations of its own");
  }

  Ints dilations(4, 1);
  Ints padding(8, 0);
  for (int64_t i = 0; i < 2 * std::ssize(*block); ++i) {
    const int64_t axis = i / 2 + 1 + (i / 2 + 1 >= sandwich->new_axis ? 1 : 0);
    LinearForm kept;
    kept.Add(1, sandwich->to_batch->inputs().back(), i);
    kept.Add(-1, sandwich->to_space->inputs().back(), i);
    const int64_t amount = kept.AsConstant().value_or(-1);
    if (amount < 0 || axis > 3) return Outcome::Decline("its paddings do not exceed its crops by a constant");
    dilations[axis] = (*block)[i / 2];
    padding[2 * axis + i % 2] = amount;
  }
  const int channel_axis = window->layout == Layout::kNhwc ? 3 : 1;
  if (dilations[channel_axis] != 1 || padding[2 * channel_axis] != 0 || padding[2 * channel_axis + 1] != 0) {
    return Outcome::Decline("its blocks or paddings reach into the channels");
  }

  Value x = sandwich->to_batch->input(0);
  if (sandwich->expand != nullptr) x = CloneOnto(patch, *sandwich->expand, x);
  x = CloneOnto(patch, conv, AddPad(patch, conv.output().dtype(), x, padding), {{"dilations", dilations}});
  return ReplaceWith(patch, *sandwich->to_space, CloneChainOnto(patch, sandwich->tail, x));
}

}  // namespace

absl::StatusOr<bool> CanonicalDilation(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellDilation);
}

}  // namespace quantize::simplify
