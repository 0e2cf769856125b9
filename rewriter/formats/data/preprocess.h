#pragma once

#include "rewriter/formats/dataset.h"

namespace quantize {

bool IsStated(const Preprocessing& preprocessing);

// The shape that Preprocess() gives a sample of shape `sample`.
absl::StatusOr<Dims> PreprocessedDims(const Dims& sample, const Preprocessing& preprocessing);

// The last axis of `batch` is the channels; resizing and cropping need [batch, height, width, channels].
// The result is float, unless no step is stated.
absl::StatusOr<Tensor> Preprocess(const Tensor& batch, const Preprocessing& preprocessing);

}  // namespace quantize
