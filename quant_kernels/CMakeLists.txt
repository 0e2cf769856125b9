find_library(PTHREADPOOL_LIBRARY pthreadpool REQUIRED)
quantize_add_library(quantize_kernels PUBLIC absl::function_ref absl::statusor PRIVATE ${PTHREADPOOL_LIBRARY})

# Packing and conversion loops rely on the vectorizer, which -O2 restricts to loops of known length.
target_compile_options(quantize_kernels PRIVATE -ftree-vectorize)

# Only these files may use more than the baseline instructions; dispatch.cc checks the processor before any runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mbmi2)
  set_property(SOURCE isa/avx2.cc PROPERTY COMPILE_OPTIONS ${avx2})
  set_property(SOURCE isa/avx_vnni.cc PROPERTY COMPILE_OPTIONS ${avx2} -mavxvnni)
  set_property(SOURCE isa/avx512_vnni.cc PROPERTY COMPILE_OPTIONS ${avx2} -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE isa/neon_dot.cc PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()
