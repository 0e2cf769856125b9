#include "passes/portable/passes.h"
#include "rewriter/formats/output_marks.h"

namespace quantize::portable {

absl::StatusOr<bool> MarkOutputs(Graph& graph, PassContext& /*context*/) { return NameAndMarkOutputs(graph); }

}  // namespace quantize::portable
