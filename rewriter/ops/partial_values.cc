#include "rewriter/ops/partial_values.h"

#include <algorithm>

#include "rewriter/ops/strided.h"

namespace quantize::ops {
namespace {

// Whether the op tells apart the known and unknown elements of this input.
bool MayBePartial(const OpDef& def, int index) {
  return def.role == QuantRole::kElementwise || (def.flags & kCopies) != 0 ||
         (def.role == QuantRole::kMovement && index == 0);
}

// Empty if the op cannot run on what is known.
std::vector<Tensor> EvaluateWithStandIn(const OpDef& def, const Call& call, int64_t stand_in) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < call.num_inputs(); ++i) {
    if (call.shape(i).num_elements() > kMaxTrackedElements) return {};
    std::optional<Tensor> input = call.known(i);
    if (!input && !(MayBePartial(def, i) && IsTracked(call.type(i)))) return {};
    inputs.push_back(input ? *std::move(input) : ElementsOr(call.type(i), stand_in));
  }
  return Evaluate(call.node(), inputs).value_or(std::vector<Tensor>());
}

// Forgets the elements of an elementwise result that come from an unknown element of `input`.
void ForgetUnknown(const TensorType& input, TensorType& output) {
  const Ints zeros = BroadcastTo(ElementsOr(input, 0), output.shape.dims()).ToInts();
  const Ints ones = BroadcastTo(ElementsOr(input, 1), output.shape.dims()).ToInts();
  for (size_t i = 0; i < zeros.size(); ++i) {
    if (zeros[i] != ones[i]) output.elements[i].reset();
  }
}

}  // namespace

// The op runs twice, with different stand-ins for the unknown elements. Where it copies, what differs is unknown.
// Ops with a layout are left out, because they do not broadcast from the last axis.
void InferElements(const OpDef& def, Call& call) {
  std::vector<TensorType>& types = call.output_types();
  if ((def.flags & (kStateful | kTypesOnly | kControlFlow)) != 0 || types.empty() || !types[0].elements.empty() ||
      !std::all_of(types.begin(), types.end(), IsTracked) || call.node().attrs().contains("data_format")) {
    return;
  }
  const bool elementwise = def.role == QuantRole::kElementwise;
  const std::vector<Tensor> first = EvaluateWithStandIn(def, call, 1);
  const std::vector<Tensor> second = elementwise ? first : EvaluateWithStandIn(def, call, 0);
  if (first.size() != types.size() || second.size() != types.size()) return;
  for (size_t port = 0; port < types.size(); ++port) {
    TensorType& type = types[port];
    type.elements.clear();
    const Ints a = first[port].ToInts();
    const Ints b = second[port].ToInts();
    for (size_t i = 0; i < a.size(); ++i) type.elements.push_back(a[i] == b[i] ? std::optional(a[i]) : std::nullopt);
    for (int i = 0; elementwise && i < call.num_inputs(); ++i) {
      if (!call.known(i)) ForgetUnknown(call.type(i), type);
    }
    if (type.elements == PartialInts(a.size())) type.elements.clear();
  }
}

}  // namespace quantize::ops
