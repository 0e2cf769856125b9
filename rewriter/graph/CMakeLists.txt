quantize_add_library(quantize_graph
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::span absl::flat_hash_map absl::flat_hash_set
         absl::function_ref
  PRIVATE Eigen3::Eigen)
