add_subdirectory(graph)
add_subdirectory(ops)
add_subdirectory(formats)
add_subdirectory(runtime)
