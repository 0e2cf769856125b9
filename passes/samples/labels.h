#pragma once

#include <filesystem>
#include <vector>

#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

// The class of each sample: from a .npy file of classes or one-hot rows, or a text file with one number per line.
absl::StatusOr<std::vector<int64_t>> ReadLabels(const std::filesystem::path& path);

// The column of the largest value in each row, or for rows of one value, that value.
std::vector<int64_t> ClassesOf(const Tensor& scores);

}  // namespace quantize
