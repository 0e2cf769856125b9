quantize_add_library(quantize_ops PUBLIC quantize_graph PRIVATE Eigen3::Eigen)
# Integers wrap as they do in TensorFlow. The other flags let plain loops vectorize without changing a result, at a
# third of the build time of -O3.
target_compile_options(quantize_ops PRIVATE -fwrapv -fno-math-errno -fno-trapping-math
                                            "$<$<CONFIG:Release>:-O2;-ftree-vectorize>")
