quantize_add_library(quantize
  PUBLIC quantize_diff quantize_inference quantize_fake_quant quantize_verify
  PRIVATE quantize_kernels quantize_simplify quantize_lower quantize_portable)
add_library(quantize::quantize ALIAS quantize)
