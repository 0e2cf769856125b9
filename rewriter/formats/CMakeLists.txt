file(GLOB schemas CONFIGURE_DEPENDS schema/*.proto)
set(generated)
foreach(schema IN LISTS schemas)
  get_filename_component(name ${schema} NAME_WE)
  list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/schema/${name}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/schema/${name}.pb.h)
endforeach()
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR} ${schemas}
  DEPENDS ${schemas})
add_library(quantize_schema STATIC ${generated})
# Each generated source defines the same static names.
set_target_properties(quantize_schema PROPERTIES UNITY_BUILD OFF)
target_include_directories(quantize_schema SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>)
target_link_libraries(quantize_schema PUBLIC protobuf::libprotobuf)

find_package(FlatBuffers REQUIRED)
add_custom_command(
  OUTPUT schema/tflite_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o schema ${CMAKE_CURRENT_SOURCE_DIR}/schema/tflite.fbs
  DEPENDS schema/tflite.fbs)
add_library(quantize_tflite_schema INTERFACE schema/tflite_generated.h)
target_include_directories(quantize_tflite_schema SYSTEM INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>)

quantize_add_library(quantize_formats
  PUBLIC quantize_graph
  PRIVATE quantize_ops quantize_schema quantize_tflite_schema PkgConfig::FormatLibraries)
