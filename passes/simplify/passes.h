#pragma once

#include "passes/pass.h"

// Each pass is described at the top of the file that has its name.
namespace quantize::simplify {

absl::StatusOr<bool> AbsorbAffine(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalAffine(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalClamps(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalDilation(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalFakeQuant(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalLeakyRelu(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalMatMul(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalNormalization(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalVariance(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalPadding(Graph& graph, PassContext& context);
absl::StatusOr<bool> CanonicalWeights(Graph& graph, PassContext& context);
absl::StatusOr<bool> PruneControlEdges(Graph& graph, PassContext& context);
absl::StatusOr<bool> ExpandEinsum(Graph& graph, PassContext& context);
absl::StatusOr<bool> ExpandGroupedConv(Graph& graph, PassContext& context);
absl::StatusOr<bool> ExpandTransposedConv(Graph& graph, PassContext& context);
absl::StatusOr<bool> FoldBatchNorm(Graph& graph, PassContext& context);
absl::StatusOr<bool> FoldConstants(Graph& graph, PassContext& context);
absl::StatusOr<bool> HoistClamps(Graph& graph, PassContext& context);
absl::StatusOr<bool> HoistConstants(Graph& graph, PassContext& context);
absl::StatusOr<bool> HoistThroughConcat(Graph& graph, PassContext& context);
absl::StatusOr<bool> MergeDuplicates(Graph& graph, PassContext& context);
absl::StatusOr<bool> MergeReshapes(Graph& graph, PassContext& context);
absl::StatusOr<bool> RemoveIdentity(Graph& graph, PassContext& context);
absl::StatusOr<bool> SinkTransposes(Graph& graph, PassContext& context);
absl::StatusOr<bool> ToNhwc(Graph& graph, PassContext& context);

}  // namespace quantize::simplify
