#pragma once

#include <memory>

#include "passes/samples/range.h"
#include "rewriter/formats/dataset.h"
#include "rewriter/graph/graph.h"

namespace quantize {

// Seeded samples that are the same on every machine: noise with structure at every scale, as in pictures and sound.
// A float input spans its entry in `input_ranges`, or 0..1. Sizes that the graph leaves open are chosen so that shape
// inference accepts them. Fails, naming the input, where no sample can be made up.
absl::StatusOr<std::unique_ptr<Dataset>> SyntheticDataset(const Graph& graph, int64_t samples,
                                                          const Ranges& input_ranges = {});

}  // namespace quantize
