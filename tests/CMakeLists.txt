find_package(GTest REQUIRED)
quantize_add_tests(quant_kernels quantize_kernels)
quantize_add_tests(formats quantize_formats)
target_compile_definitions(formats_test PRIVATE QUANTIZE_FORMATS_TESTDATA="${CMAKE_CURRENT_SOURCE_DIR}/formats/testdata")
