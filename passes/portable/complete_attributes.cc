// Our own ops take types and counts from their inputs, so a pass may leave out attributes such as T and N. TensorFlow
// requires them, or assumes int32 for index types. This pass sets those that are missing.

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "passes/portable/passes.h"

namespace quantize::portable {
namespace {

// Stands for the type of output 0, or the number of inputs with or without one axis input.
enum Source { kOutput = -10, kInputCount, kPartCount, kLastInput };

struct Requirement {
  const char* attr = nullptr;
  // The index of the input whose type it is, or a Source.
  int source = 0;
};

struct Family {
  absl::string_view ops;
  std::array<Requirement, 3> requirements;
};

constexpr Family kFamilies[] = {
    {"Abs Add AddV2 AvgPool BatchMatMul BatchMatMulV2 BiasAdd Ceil ClipByValue Conv2D DepthToSpace "
     "DepthwiseConv2dNative Div DivNoNan Elu Enter Equal Erf Exit Exp ExtractImagePatches Floor FloorDiv FloorMod "
     "Greater GreaterEqual Identity LeakyRelu Less LessEqual Log MatMul MaxPool Maximum Minimum Mul Neg NextIteration "
     "NotEqual OnesLike Pow QuantizedAvgPool QuantizedMaxPool RealDiv Reciprocal Relu Relu6 ResizeBilinear "
     "ResizeNearestNeighbor Rint Round Rsqrt Selu Shape Sigmoid Sign Size Softmax Softplus SpaceToDepth Sqrt Square "
     "SquaredDifference Squeeze Sub Switch Tanh ZerosLike",
     {{{"T", 0}}}},
    {"Select SelectV2 Split Conv2DBackpropInput", {{{"T", 1}}}},
    {"Max Mean Min Prod Sum ArgMax ArgMin ReverseV2", {{{"T", 0}, {"Tidx", 1}}}},
    {"Pad PadV2 MirrorPad", {{{"T", 0}, {"Tpaddings", 1}}}},
    {"Slice StridedSlice", {{{"T", 0}, {"Index", 1}}}},
    {"AddN Pack Merge", {{{"T", 0}, {"N", kInputCount}}}},
    {"ConcatV2", {{{"T", 0}, {"N", kPartCount}, {"Tidx", kLastInput}}}},
    {"Reshape", {{{"T", 0}, {"Tshape", 1}}}},
    {"ExpandDims", {{{"T", 0}, {"Tdim", 1}}}},
    {"Transpose", {{{"T", 0}, {"Tperm", 1}}}},
    {"Tile", {{{"T", 0}, {"Tmultiples", 1}}}},
    {"Fill", {{{"T", 1}, {"index_type", 0}}}},
    {"SpaceToBatchND", {{{"T", 0}, {"Tblock_shape", 1}, {"Tpaddings", 2}}}},
    {"BatchToSpaceND", {{{"T", 0}, {"Tblock_shape", 1}, {"Tcrops", 2}}}},
    {"GatherV2", {{{"Tparams", 0}, {"Tindices", 1}, {"Taxis", 2}}}},
    {"Cast", {{{"SrcT", 0}, {"DstT", kOutput}}}},
    {"Bitcast", {{{"T", 0}, {"type", kOutput}}}},
    {"Dequantize", {{{"T", 0}}}},
    {"QuantizeV2", {{{"T", kOutput}}}},
    {"QuantizedConv2D", {{{"Tinput", 0}, {"Tfilter", 1}}}},
    {"QuantizedMatMul", {{{"T1", 0}, {"T2", 1}}}},
};

std::optional<Attr> ValueFor(const Node& node, int source) {
  if (source == kInputCount || source == kPartCount) return int64_t{node.num_inputs() - (source == kPartCount ? 1 : 0)};
  const Value value =
      source == kOutput ? node.output() : node.input(source == kLastInput ? node.num_inputs() - 1 : source);
  return value.dtype() == DType::kUnknown ? std::nullopt : std::optional<Attr>(value.dtype());
}

}  // namespace

absl::StatusOr<bool> CompleteAttributes(Graph& graph, PassContext& /*context*/) {
  absl::flat_hash_map<absl::string_view, const Family*> families;
  for (const Family& family : kFamilies) {
    for (const absl::string_view op : absl::StrSplit(family.ops, ' ')) families[op] = &family;
  }
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    const auto found = families.find(node->op());
    if (found == families.end()) continue;
    for (const Requirement& requirement : found->second->requirements) {
      if (requirement.attr == nullptr || node->attrs().contains(requirement.attr)) continue;
      if (std::optional<Attr> value = ValueFor(*node, requirement.source)) {
        graph.SetAttr(*node, requirement.attr, *std::move(value));
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace quantize::portable
