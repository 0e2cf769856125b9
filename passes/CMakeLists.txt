# One library per stage, so that a stage and its tests build without the later ones.
add_library(quantize_pass STATIC pass.cc)
quantize_configure_target(quantize_pass)
target_link_libraries(quantize_pass PUBLIC quantize_graph quantize_ops)

add_subdirectory(samples)
add_subdirectory(quantize)
add_subdirectory(lower)
add_subdirectory(verify)
add_subdirectory(pipeline)
add_subdirectory(qat)
add_subdirectory(inference)
add_subdirectory(simplify)
add_subdirectory(portable)
