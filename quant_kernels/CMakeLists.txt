find_library(PTHREADPOOL_LIBRARY pthreadpool REQUIRED)
quantize_add_library(quantize_kernels PUBLIC absl::function_ref absl::statusor PRIVATE ${PTHREADPOOL_LIBRARY})
