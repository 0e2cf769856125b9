// Writes TensorFlow 1.14's producer version, or the last one that allows all ops of the graph, since TensorFlow refuses
// an op in a graph that is newer than the op's retirement. Keeps only the library functions that nodes refer to, and
// drops the gradient table and debug information.

#include <algorithm>
#include <set>

#include "absl/strings/str_split.h"
#include "passes/portable/passes.h"

namespace quantize::portable {
namespace {

constexpr int kProducerOf114 = 38;

struct Retirement {
  int version;
  absl::string_view ops;
};

constexpr Retirement kRetirements[] = {
    {2, "AdjustContrast"},
    {7, "TopK"},
    {9, "BatchNormWithGlobalNormalization"},
    {13, "BatchCholesky BatchMatrixDeterminant BatchMatrixInverse BatchMatrixSolve BatchMatrixTriangularSolve"},
    {14, "BatchMatrixBandPart BatchMatrixDiag BatchMatrixDiagPart BatchMatrixSetDiag"},
    {15, "BatchFFT BatchFFT2D BatchIFFT BatchIFFT2D"},
    {16,
     "TensorArray TensorArrayClose TensorArrayConcat TensorArrayGather TensorArrayPack TensorArrayRead "
     "TensorArraySize TensorArraySplit TensorArrayWrite"},
    {19, "TensorArrayScatter"},
    {20, "TensorArrayUnpack"},
    {22, "QuantizeAndDequantize"},
    {23, "PlaceholderV2"},
    {26,
     "TensorArrayV2 TensorArrayCloseV2 TensorArrayGatherV2 TensorArrayReadV2 TensorArrayScatterV2 "
     "TensorArraySizeV2 TensorArraySplitV2 TensorArrayWriteV2"},
};

int NewestProducerFor(const Graph& graph) {
  std::set<absl::string_view> ops;
  for (const Node* node : graph.nodes()) ops.insert(node->op());
  for (const Retirement& retirement : kRetirements) {
    for (const absl::string_view op : absl::StrSplit(retirement.ops, ' ')) {
      if (ops.contains(op)) return retirement.version - 1;
    }
  }
  return kProducerOf114;
}

void AddReferences(const NodeInfo& node, std::vector<std::string>& names) {
  names.push_back(node.op);
  for (const auto& [name, value] : node.attrs) {
    if (const auto* function = std::get_if<FunctionRef>(&value)) names.push_back(function->name);
    if (const auto* functions = std::get_if<std::vector<FunctionRef>>(&value)) {
      for (const FunctionRef& function : *functions) names.push_back(function.name);
    }
  }
}

bool DropUnusedFunctions(Graph& graph) {
  std::vector<std::string> pending;
  for (const Node* node : graph.nodes()) AddReferences(node->info(), pending);
  std::set<std::string> used;
  while (!pending.empty()) {
    const auto [name, is_new] = used.insert(std::move(pending.back()));
    pending.pop_back();
    if (const Function* function = is_new ? graph.FindFunction(*name) : nullptr) {
      for (const NodeSpec& node : function->nodes) AddReferences(node.info, pending);
    }
  }
  return std::erase_if(graph.header().functions, [&](const auto& function) { return !used.contains(function->name); }) >
         0;
}

}  // namespace

absl::StatusOr<bool> StampHeader(Graph& graph, PassContext& /*context*/) {
  GraphHeader& header = graph.header();
  const int producer = NewestProducerFor(graph);
  if (header.producer.value_or(0) < kFirstProducerWithScalarShapes && producer >= kFirstProducerWithScalarShapes) {
    for (const Node* node : graph.nodes()) {
      if (node->Is("Placeholder") && node->attr<Shape>("shape").rank() == 0) graph.SetAttr(*node, "shape", Shape());
    }
  }
  const bool changed = DropUnusedFunctions(graph) || header.producer != producer || !header.extra_fields.empty();
  header.producer = producer;
  header.extra_fields.clear();
  return changed;
}

}  // namespace quantize::portable
