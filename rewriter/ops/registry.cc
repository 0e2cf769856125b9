#include "rewriter/ops/registry.h"

#include <new>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace quantize {
namespace ops {
namespace {

struct Family {
  const char* title;
  OpTable (*table)();
};

constexpr Family kFamilies[] = {
    {"Constants, inputs and random numbers", SourceOps},
    {"Convolution", ConvolutionOps},
    {"Matrix products", MatrixOps},
    {"Pooling", PoolingOps},
    {"Normalization", NormalizationOps},
    {"Functions of one tensor", UnaryOps},
    {"Functions of several tensors", BinaryOps},
    {"Reductions", ReductionOps},
    {"Shapes and axes", ReshapingOps},
    {"Slicing", SlicingOps},
    {"Joining and splitting", JoiningOps},
    {"Padding and blocks", PaddingOps},
    {"Gathering and scattering", GatherOps},
    {"Resizing", ResizingOps},
    {"Detection", DetectionOps},
    {"Audio", AudioOps},
    {"Recurrent cells", RecurrentOps},
    {"Simulated quantization", FakeQuantOps},
    {"Conversion to and from codes", QuantizeOps},
    {"Arithmetic on codes", EightbitOps},
    {"Control flow", ControlFlowOps},
    {"Tensor arrays", TensorArrayOps},
    {"Tensor lists", TensorListOps},
    {"Variables, gradients and input pipelines", TrainingOps},
};

std::vector<RegisteredOp> Register() {
  std::vector<RegisteredOp> all;
  for (const Family& family : kFamilies) {
    for (const OpDef& def : family.table()) {
      for (const absl::string_view name : absl::StrSplit(def.names, ' ')) {
        all.push_back({std::string(name), family.title, def, Signature(def.inputs)});
      }
    }
  }
  return all;
}

}  // namespace

const std::vector<RegisteredOp>& AllOps() {
  static const auto& all = *new std::vector<RegisteredOp>(Register());
  return all;
}

const RegisteredOp* FindOp(absl::string_view name) {
  static const auto& by_name = *[] {
    auto* index = new absl::flat_hash_map<absl::string_view, const RegisteredOp*>;
    for (const RegisteredOp& op : AllOps()) index->emplace(op.name, &op);
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace ops

OpTraits TraitsOf(const Node& node) {
  const ops::RegisteredOp* op = ops::FindOp(node.op());
  if (op == nullptr) return {};
  bool evaluable = (op->def.flags & ops::kTypesOnly) == 0;
  for (int i = 0; evaluable && i < node.num_inputs(); ++i) {
    const DType dtype = node.input(i).dtype();
    evaluable = dtype == DType::kUnknown || op->signature.Evaluates(i, node.num_inputs(), dtype);
  }
  return {.known = true,
          .evaluable = evaluable,
          .stateful = (op->def.flags & ops::kStateful) != 0,
          .control_flow = (op->def.flags & ops::kControlFlow) != 0,
          .role = op->def.role};
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Node& node, std::span<const Tensor> inputs) {
  const ops::RegisteredOp* op = ops::FindOp(node.op());
  if (op == nullptr || (op->def.flags & ops::kTypesOnly) != 0) {
    return Unsupported("%s: this op cannot be evaluated", node.label());
  }
  ops::Call call(node, inputs);
  absl::Status status = op->signature.Apply(call);
  try {
    if (status.ok()) status = op->def.function(call);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("its result does not fit in memory");
  }
  if (!status.ok()) return At(node.label(), status);
  return std::move(call.outputs());
}

}  // namespace quantize
