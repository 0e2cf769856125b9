find_package(nlohmann_json REQUIRED)
quantize_add_library(quantize_fake_quant
  PUBLIC quantize_pass quantize_samples
  PRIVATE quantize_kernels Eigen3::Eigen nlohmann_json::nlohmann_json)
