#pragma once

#include <filesystem>

#include "passes/quantize.h"
#include "rewriter/formats/batch_dataset.h"

namespace quantize {

// A .npy file, a .npz file or a folder of samples.
DataSource DataFromPath(std::filesystem::path path, Preprocessing preprocessing = {});

// All the samples, along the first axis of one tensor per input. The elements are shared, not copied.
DataSource DataFromTensors(NamedTensors tensors, Preprocessing preprocessing = {});

// `count` batches that are made on demand, so that they need not fit in memory together.
DataSource DataFromCallback(int64_t count, BatchReader read, Preprocessing preprocessing = {});

// Writes a result's bytes, all or nothing. A graph is written as text if the name asks for it; a name that promises
// another format than the result has is refused.
absl::Status Save(absl::string_view bytes, const std::filesystem::path& path);

}  // namespace quantize
