#include "rewriter/formats/imported_graph.h"

#include <cmath>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/output_marks.h"

namespace quantize {
namespace {

// A colon would be taken for the start of a port.
std::string ImportedNodeName(absl::string_view name) {
  return name.empty() ? "tensor" : absl::StrReplaceAll(absl::StripSuffix(name, ":0"), {{":", "_"}});
}

struct FakeQuantRanges {
  std::vector<float> lows;
  std::vector<float> highs;
};

absl::StatusOr<FakeQuantRanges> RangesOf(const ImportedGrid& grid) {
  if (grid.dtype != DType::kInt8 && grid.dtype != DType::kUint8) {
    return Unsupported("it is quantized to %s, and only eight bits are supported", ToString(grid.dtype));
  }
  if (grid.scales.empty() || grid.scales.size() != grid.zero_points.size()) {
    return InvalidArgument("it has %d scales and %d zero points", grid.scales.size(), grid.zero_points.size());
  }
  const int64_t lowest = grid.dtype == DType::kInt8 ? -128 : 0;
  FakeQuantRanges ranges;
  for (size_t i = 0; i < grid.scales.size(); ++i) {
    const float scale = grid.scales[i];
    const int64_t zero_point = grid.zero_points[i];
    if (!(scale > 0) || !std::isfinite(256 * scale) || zero_point < lowest || zero_point > lowest + 255) {
      return InvalidArgument("the scale %g and the zero point %d are no grid of %s", scale, zero_point,
                             ToString(grid.dtype));
    }
    ranges.lows.push_back(static_cast<float>(lowest - zero_point) * scale);
    ranges.highs.push_back(static_cast<float>(lowest + 255 - zero_point) * scale);
  }
  return ranges;
}

Attrs EightBitAttrs() { return {{"num_bits", int64_t{8}}, {"narrow_range", false}}; }

}  // namespace

void ImportedGraph::SetScope(absl::string_view name) { scope_ = ImportedNodeName(name) + "/"; }

Value ImportedGraph::AddInput(absl::string_view name, const TensorType& type) {
  inputs_.push_back(
      &graph_.Add({ImportedNodeName(name), "Placeholder", {{"dtype", type.dtype}, {"shape", type.shape}}}));
  return inputs_.back()->output();
}

void ImportedGraph::AddOutput(absl::string_view name, Value value) {
  // "node:1" stays, as the user named it; the port becomes that of an IdentityN.
  constexpr int kMostPorts = 1024;
  const auto [node, port] = SplitValueName(name);
  const bool has_port = port > 0 && port < kMostPorts;
  outputs_.push_back({has_port ? absl::StrCat(ImportedNodeName(node), ":", port) : ImportedNodeName(name), value});
}

Value ImportedGraph::Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return graph_.Add({absl::StrCat(scope_, op), std::string(op), std::move(attrs)}, std::move(inputs)).output();
}

Value ImportedGraph::Typed(DType dtype, absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  attrs["T"] = dtype;
  return Add(op, std::move(inputs), std::move(attrs));
}

Value ImportedGraph::Float(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return Typed(DType::kFloat, op, std::move(inputs), std::move(attrs));
}

Value ImportedGraph::Const(Tensor value) { return graph_.AddConst(scope_ + "Const", std::move(value)).output(); }

Value ImportedGraph::Indices(const Ints& values) { return Const(Tensor::Vector(values).CastTo(DType::kInt32)); }

absl::StatusOr<Value> ImportedGraph::Round(Value x, const ImportedGrid& grid) {
  ASSIGN_OR_RETURN(const FakeQuantRanges ranges, RangesOf(grid));
  if (ranges.lows.size() > 1) return Unsupported("it is an activation with a scale for each channel");
  return Add("FakeQuantWithMinMaxVars",
             {x, Const(Tensor::Scalar(ranges.lows[0])), Const(Tensor::Scalar(ranges.highs[0]))}, EightBitAttrs());
}

absl::StatusOr<Value> ImportedGraph::Weights(const Tensor& codes, const ImportedGrid& grid) {
  ASSIGN_OR_RETURN(const FakeQuantRanges ranges, RangesOf(grid));
  const auto channels = std::ssize(grid.scales);
  if (channels > 1 && (codes.rank() == 0 || codes.dim(-1) != channels)) {
    return InvalidArgument("it has %d scales for the shape %s", channels, ToString(codes.dims()));
  }
  Tensor values = codes.dtype() == DType::kFloat ? codes.Clone() : codes.CastTo(DType::kFloat);
  for (float* row = values.mutable_data<float>(); row < values.data<float>() + values.size(); row += channels) {
    for (int64_t i = 0; i < channels; ++i) row[i] = (row[i] - static_cast<float>(grid.zero_points[i])) * grid.scales[i];
  }
  const Value stored = Const(std::move(values));
  if (channels == 1) return Round(stored, grid);
  return Add("FakeQuantWithMinMaxVarsPerChannel",
             {stored, Const(Tensor::Vector(ranges.lows)), Const(Tensor::Vector(ranges.highs))}, EightBitAttrs());
}

absl::StatusOr<MetaGraph> ImportedGraph::Finish(Container container) && {
  if (outputs_.empty()) return InvalidArgument("it has no outputs");
  std::set<std::string> names;
  for (Output& output : outputs_) {
    const Node* namesake = graph_.Find(SplitValueName(output.name).first);
    if (namesake != nullptr && namesake->Is("Placeholder") && namesake->output() != output.value) {
      output.name = graph_.UniqueName(namesake->name() + "_output");
    }
    if (!names.insert(output.name).second) return InvalidArgument("two of its outputs are named '%s'", output.name);
  }
  graph_.SetInputs(std::move(inputs_));
  graph_.SetOutputs(std::move(outputs_));
  NameAndMarkOutputs(graph_);
  graph_.header().producer = kFirstProducerWithScalarShapes;
  return MetaGraph{container, std::move(graph_)};
}

}  // namespace quantize
