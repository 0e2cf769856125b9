#pragma once

#include "passes/quantize.h"

namespace quantize {

// A finished graph for the target, as it would be written.
struct Candidate {
  std::string bytes;
  std::vector<TensorReport> inputs;
  std::vector<TensorReport> outputs;
  std::vector<NodeReport> layers;
  std::vector<NodeReport> float_ops;
  std::vector<Remark> declined;
  std::vector<std::string> refinements;
};

// The graph for a target, not yet portable or serialized. `description`, if given, gets its layers and remarks.
absl::StatusOr<Graph> BuildGraph(const Fit& fit, const PlacementOptions& placement, Target target,
                                 Candidate* description = nullptr);

absl::StatusOr<Candidate> BuildCandidate(const Fit& fit, const PlacementOptions& placement, Target target,
                                         const WriteOptions& write);

// Parses the bytes again, so that what is verified is what is written.
absl::StatusOr<Graph> ReadBack(const Candidate& candidate);

}  // namespace quantize
