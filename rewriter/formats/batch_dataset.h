#pragma once

#include <functional>

#include "rewriter/formats/dataset.h"
#include "rewriter/formats/npy.h"

namespace quantize {

// One sample, or several along the first axis. The tensors are named after the inputs, or are unnamed and in their
// order.
using BatchReader = std::function<absl::StatusOr<NamedTensors>(int64_t index)>;

// Takes each of `count` batches as OpenDataset() takes a .npz file of a folder. `read` is called for every index at
// once, and again whenever that batch is needed; it may be called on any thread, but on one at a time.
absl::StatusOr<std::unique_ptr<Dataset>> OpenBatches(int64_t count, BatchReader read,
                                                     const std::vector<DataInput>& inputs,
                                                     const Preprocessing& preprocessing = {});

}  // namespace quantize
