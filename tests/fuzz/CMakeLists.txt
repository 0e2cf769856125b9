file(GLOB target_sources CONFIGURE_DEPENDS targets/*.cc)
add_library(fuzz_targets STATIC ${target_sources})
quantize_configure_target(fuzz_targets)
target_compile_options(fuzz_targets PRIVATE -O0)
target_compile_definitions(fuzz_targets PRIVATE QUANTIZE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC quantize::quantize quantize_schema)

quantize_add_tests(fuzz fuzz_targets)

if(QUANTIZE_SANITIZERS MATCHES fuzzer)
  # The kernels parse nothing, and instrumenting their unrolled loops would take longer than the rest of the build.
  target_compile_options(quantize_kernels PRIVATE -O0 -g0 -fno-sanitize=all)
  add_executable(fuzzer libfuzzer/fuzzer.cc)
  quantize_configure_target(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
