#pragma once

#include "passes/pass.h"

// Each pass is described at the top of the file that has its name.
namespace quantize::portable {

absl::StatusOr<bool> AvoidOptimizerFaults(Graph& graph, PassContext& context);
absl::StatusOr<bool> CompleteAttributes(Graph& graph, PassContext& context);
absl::StatusOr<bool> EnterConstants(Graph& graph, PassContext& context);
absl::StatusOr<bool> MarkOutputs(Graph& graph, PassContext& context);
absl::StatusOr<bool> PortableWindows(Graph& graph, PassContext& context);
absl::StatusOr<bool> ReplaceNewOps(Graph& graph, PassContext& context);
absl::StatusOr<bool> StampHeader(Graph& graph, PassContext& context);
absl::StatusOr<bool> StripAttributes(Graph& graph, PassContext& context);

}  // namespace quantize::portable
