# What the writers for other runtimes share. Each writer is a library of its own.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(quantize_targets STATIC ${sources})
quantize_configure_target(quantize_targets)
target_link_libraries(quantize_targets PUBLIC quantize_pass quantize_fake_quant quantize_lower quantize_formats)

add_subdirectory(onnx)
add_subdirectory(tflite)
