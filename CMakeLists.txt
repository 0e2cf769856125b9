cmake_minimum_required(VERSION 4.4)
project(quantize VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Turns TensorFlow graphs into verified eight-bit graphs")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "quantize needs GCC 16, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name a newer one in CXX, and use a new build folder.")
endif()

option(QUANTIZE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(QUANTIZE_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(QUANTIZE_BUILD_PYTHON "Build the Python package" OFF)
option(QUANTIZE_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
set(QUANTIZE_SANITIZERS "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # Unoptimized kernels are of no use, also in a project that sets no build type.
  string(APPEND CMAKE_CXX_FLAGS " -O2 -DNDEBUG")
endif()
# The published speeds are those of -O2; the folders whose loops need the vectorizer turn it on.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# No source uses modules, and looking for them would preprocess each one twice.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Sources are compiled and linted in groups, which reads the standard headers far fewer times.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
# The static libraries also go into shared ones, such as the Python module, which should not export them.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(QUANTIZE_SANITIZERS)
  add_compile_options(-fsanitize=${QUANTIZE_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${QUANTIZE_SANITIZERS})
endif()

set(quantize_find_mode REQUIRED)
include(cmake/dependencies.cmake)
find_package(Eigen3 REQUIRED NO_MODULE)

include(cmake/targets.cmake)

add_subdirectory(quant_kernels)
add_subdirectory(rewriter)
add_subdirectory(passes)
include(cmake/library.cmake)
add_subdirectory(cli)

if(QUANTIZE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(QUANTIZE_INSTALL)
  include(cmake/install.cmake)
endif()

if(QUANTIZE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
