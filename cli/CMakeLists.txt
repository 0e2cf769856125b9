find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
# All but main(), which the Python module links too.
add_library(quantize_command STATIC ${sources})
quantize_configure_target(quantize_command)
target_compile_definitions(quantize_command PRIVATE QUANTIZE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quantize_command PUBLIC quantize quantize_qat
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
# Optimizing the argument parser fully takes longer than all its runs will. Not -O0: the linker would give its
# unoptimized std::string to the whole program.
set_source_files_properties(command_line.cc parser.cc PROPERTIES COMPILE_OPTIONS -O1)

add_executable(quantize_cli main.cc)
quantize_configure_target(quantize_cli)
set_target_properties(quantize_cli PROPERTIES OUTPUT_NAME quantize)
target_link_libraries(quantize_cli PRIVATE quantize_command)
