#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "rewriter/runtime/fused/graph_reader.h"
#include "rewriter/runtime/fused/step.h"

namespace quantize::fused {

struct Schedule {
  // Steps that can run without a break, in running order.
  std::vector<std::vector<StepPtr>> regions;
  // The values that a node outside the steps, or a step of another region, reads.
  absl::flat_hash_set<Value> read_elsewhere;
};

// Covers what `wanted` depends on with steps, as far as recipes reach. `order` lists those nodes, inputs first.
Schedule ScheduleSteps(const GraphReader& reader, const std::vector<const Node*>& order,
                       const std::vector<Value>& wanted);

}  // namespace quantize::fused
