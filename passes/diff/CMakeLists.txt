quantize_add_library(quantize_diff PUBLIC quantize_formats PRIVATE quantize_ops absl::hash)
