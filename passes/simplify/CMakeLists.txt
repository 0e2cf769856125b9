quantize_add_library(quantize_simplify PUBLIC quantize_pass PRIVATE absl::flat_hash_map absl::hash)
