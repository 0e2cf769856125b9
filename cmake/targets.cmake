function(quantize_configure_target target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_features(${target} PUBLIC cxx_std_23)
  # A fused multiply-add rounds once where TensorFlow's separate ops round twice.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers
                                           -Wno-sign-compare)
  # Debian's abseil includes <ciso646>, which answers with a #warning.
  target_compile_options(${target} PRIVATE -Wno-cpp)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${QUANTIZE_WARNINGS_AS_ERRORS})
endfunction()

# A static library of every source below the calling folder.
function(quantize_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(${target} STATIC ${sources})
  quantize_configure_target(${target})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# A test program of every source in a folder of tests/; further arguments are the libraries it tests.
function(quantize_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cc)
  get_filename_component(name ${folder} NAME)
  add_executable(${name}_test ${sources})
  quantize_configure_target(${name}_test)
  # Optimizing assertion macros triples the build time and saves nothing.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
