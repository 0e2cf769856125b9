#pragma once

#include <cmath>
#include <cstdlib>

#include "absl/strings/match.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/graph_io.h"
#include "rewriter/runtime/executor.h"
#include "tests/support/status_matchers.h"

// The graphs of tests/rewriter/ops/record_op_cases.py: those in its testdata/, or in the folder $QUANTIZE_OP_CASES.
namespace quantize {

// How much inference is told about the tensors that are fed.
enum class Knowledge { kStaticShapes, kFreeBatch, kRanks, kNothing, kNoParameters };

inline absl::StatusOr<Graph> LoadCases(const std::string& name) {
  const char* folder = std::getenv("QUANTIZE_OP_CASES");
  const std::filesystem::path recorded = QUANTIZE_SOURCE_DIR "/tests/rewriter/ops/testdata";
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile((folder != nullptr ? folder : recorded) / (name + ".pb")));
  return ParseGraph(bytes);
}

inline Shape Blur(Dims dims, Knowledge knowledge) {
  if (knowledge == Knowledge::kNothing) return Shape();
  if (knowledge == Knowledge::kRanks) return Shape::OfRank(static_cast<int>(dims.size()));
  if (knowledge == Knowledge::kFreeBatch && !dims.empty()) dims[0] = kUnknownDim;
  return dims;
}

struct Prepared {
  ExecutorOptions options;
  std::vector<Tensor> feeds;
  std::vector<const Node*> expectations;
};

// Turns the data into Placeholders, and with kNoParameters the constants outside branches and loops too.
inline Prepared Prepare(Graph& graph, Knowledge knowledge) {
  Prepared prepared;
  for (const Node* node : graph.nodes()) {
    if (absl::StartsWith(node->name(), "expected")) {
      prepared.expectations.push_back(node);
      prepared.options.fetches.push_back(*graph.FindValue(node->attr<std::string>("_value")));
    } else if (absl::StartsWith(node->name(), "data") ||
               (knowledge == Knowledge::kNoParameters && node->Is("Const") && node->control_inputs().empty())) {
      const Tensor value = node->attr<Tensor>("value");
      graph.Redefine(*node, "Placeholder", {{"dtype", value.dtype()}, {"shape", Blur(value.dims(), knowledge)}});
      prepared.options.feeds.push_back(node->output());
      prepared.feeds.push_back(value);
    }
  }
  return prepared;
}

// The tolerance is relative for large numbers, and absolute for those below 1.
inline testing::AssertionResult Agree(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return testing::AssertionFailure() << ToString(TensorType{actual.dtype(), actual.dims()}) << " should be "
                                       << ToString(TensorType{expected.dtype(), expected.dims()});
  }
  if (actual.dtype() == DType::kString) return testing::AssertionResult(actual == expected);
  const Tensor a = actual.CastTo(DType::kDouble), b = expected.CastTo(DType::kDouble);
  for (int64_t i = 0; i < a.size(); ++i) {
    const double x = a.data<double>()[i], y = b.data<double>()[i];
    const double allowed = IsFloating(actual.dtype()) ? tolerance * std::max(1.0, std::abs(y)) : 0;
    if (x == y || std::abs(x - y) <= allowed || (std::isnan(x) && std::isnan(y))) continue;
    return testing::AssertionFailure() << absl::StrFormat("element %d is %.10g, but should be %.10g", i, x, y);
  }
  return testing::AssertionSuccess();
}

}  // namespace quantize
