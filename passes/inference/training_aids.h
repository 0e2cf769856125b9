#pragma once

#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// `quantize qat` puts these on nodes that only training needs. The first holds the index of the input that takes the
// node's place at inference. The second marks a quantizer whose range is 0 / 0 until a training step has run.
inline constexpr char kExportedInputAttr[] = "_exported_input";
inline constexpr char kLearnsRangeAttr[] = "_learns_range";

namespace inference {

void BypassTrainingAids(Graph& graph);

// For a frozen graph. Removes the quantizers that have not learned a range, so that they get one as in a float model.
void DropUntrainedQuantizers(Graph& graph, std::vector<std::string>& notes);

}  // namespace inference
}  // namespace quantize
