find_package(nlohmann_json REQUIRED)
quantize_add_library(quantize_fake_quant
  PUBLIC quantize_pass quantize_samples
  PRIVATE quantize_kernels Eigen3::Eigen nlohmann_json::nlohmann_json)
# These loop over all weights, and must be vectorized.
target_compile_options(quantize_fake_quant PRIVATE -ftree-vectorize -fno-trapping-math)
