find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)

# The whole package is put together here, so that PYTHONPATH=build/python imports it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/quantize)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
pybind11_add_module(quantize_python NO_EXTRAS ${sources})
quantize_configure_target(quantize_python)
set_target_properties(quantize_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)
target_compile_definitions(quantize_python PRIVATE QUANTIZE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quantize_python PRIVATE quantize_command)
# TensorFlow and onnx bring their own protobuf and abseil, whose templates must not be mixed up with ours.
target_link_options(quantize_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

file(GLOB files CONFIGURE_DEPENDS quantize/*.py quantize/*.pyi quantize/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
add_custom_command(TARGET quantize_python POST_BUILD
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_options.py ${package})

if(SKBUILD)
  install(TARGETS quantize_python DESTINATION quantize COMPONENT wheel)
  install(FILES ${package}/options.py DESTINATION quantize COMPONENT wheel)
  install(TARGETS quantize_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
