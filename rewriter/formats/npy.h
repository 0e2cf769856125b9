#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// Takes NumPy's bool, integer, real and string types, in either byte order, in C or Fortran order.
absl::StatusOr<Tensor> ParseNpy(absl::string_view bytes);
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path);
// The arrays in the order of the file. A .npy file gives one array with an empty name.
absl::StatusOr<NamedTensors> ReadNpz(const std::filesystem::path& path);

// Quantized types are written as the integers that store them, and bfloat16 as float.
absl::StatusOr<std::string> SerializeNpy(const Tensor& tensor);
absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor);
absl::Status WriteNpz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace quantize
