quantize_add_library(quantize_kernels PUBLIC absl::function_ref absl::statusor PRIVATE Threads::Threads)
# The kernels are compiled one by one, so that their inlining does not depend on their neighbors.
set_target_properties(quantize_kernels PROPERTIES UNITY_BUILD OFF)

# Packing and conversion loops rely on the vectorizer, which -O2 restricts to loops of known length.
target_compile_options(quantize_kernels PRIVATE -ftree-vectorize)

# Only these files may use more than the baseline instructions; dispatch.cc checks the processor before any runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mbmi2)
  set_property(SOURCE isa/avx2.cc PROPERTY COMPILE_OPTIONS ${avx2})
  set_property(SOURCE isa/avx_vnni.cc PROPERTY COMPILE_OPTIONS ${avx2} -mavxvnni)
  set_property(SOURCE isa/avx512_vnni.cc PROPERTY COMPILE_OPTIONS ${avx2} -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  # Left alone, g++ spills accumulators while other registers are free, and parks pointers in vector and mask registers,
  # from where they return only after all the arithmetic queued before them. The flags against that are in a specs file
  # because Clang's tools would reject them in the compilation database.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set_property(SOURCE isa/avx2.cc isa/avx_vnni.cc isa/avx512_vnni.cc APPEND PROPERTY COMPILE_OPTIONS -specs=${CMAKE_CURRENT_SOURCE_DIR}/isa/registers.specs
                 -Wno-unused-command-line-argument)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE isa/neon_dot.cc PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()
