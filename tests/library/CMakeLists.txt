include(doc_examples.cmake)
set(example ${PROJECT_SOURCE_DIR}/golden_graphs/example)
quantize_extract_examples(${PROJECT_SOURCE_DIR}/docs/library.md doc_program.cc doc_examples.inc)

add_executable(doc_program ${CMAKE_CURRENT_BINARY_DIR}/doc_program.cc)
target_link_libraries(doc_program PRIVATE quantize::quantize)
add_test(NAME doc_program COMMAND doc_program ${example}/graph.pbtxt ${example}/samples.npy example_int8.pb)

quantize_add_tests(library quantize::quantize)
target_include_directories(library_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(library_test PRIVATE QUANTIZE_EXAMPLE="${example}")
