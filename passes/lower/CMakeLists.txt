quantize_add_library(quantize_lower PUBLIC quantize_pass PRIVATE quantize_fake_quant)
# These loop over all weights, and must be vectorized.
target_compile_options(quantize_lower PRIVATE -ftree-vectorize -fno-trapping-math)
