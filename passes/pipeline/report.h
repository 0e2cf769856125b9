#pragma once

#include <string>
#include <vector>

#include "passes/pass.h"
#include "passes/verify/verification.h"

namespace quantize {

struct TensorReport {
  std::string name;
  TensorType type;
};

struct NodeReport {
  enum class Precision { kInteger, kIntegerWithRunTimeRange, kFloat };

  std::string name;
  std::string op;
  Precision precision = Precision::kFloat;
  // Why it is float.
  std::string reason;
  int64_t multiply_adds = 0;
};

struct Report {
  std::vector<TensorReport> inputs;
  std::vector<TensorReport> outputs;
  // What was chosen on the user's behalf, one sentence each.
  std::vector<std::string> notes;
  std::vector<Remark> declined;
  // The constants of the simplified float graph.
  int64_t float_bytes = 0;
  std::vector<NodeReport> layers;
  // Float ops between integer layers.
  std::vector<NodeReport> float_ops;
  // Those that were applied, by name.
  std::vector<std::string> refinements;
  Verification verification;
};

std::vector<TensorReport> DescribeInputs(const Graph& graph);
std::vector<TensorReport> DescribeOutputs(const Graph& graph);
int64_t ConstantBytes(const Graph& graph);

}  // namespace quantize
