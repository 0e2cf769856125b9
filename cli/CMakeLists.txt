find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(quantize_cli ${sources})
quantize_configure_target(quantize_cli)
set_target_properties(quantize_cli PROPERTIES OUTPUT_NAME quantize)
target_compile_definitions(quantize_cli PRIVATE QUANTIZE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quantize_cli PRIVATE quantize quantize_qat CLI11::CLI11 nlohmann_json::nlohmann_json
                                           tomlplusplus::tomlplusplus)
# Optimizing the argument parser fully takes longer than all its runs will. Not -O0: the linker would give its
# unoptimized std::string to the whole program.
set_source_files_properties(command_line.cc parser.cc PROPERTIES COMPILE_OPTIONS -O1)
