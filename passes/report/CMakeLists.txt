find_package(nlohmann_json REQUIRED)
quantize_add_library(quantize_report
  PUBLIC quantize_fake_quant quantize_verify
  PRIVATE quantize_lower nlohmann_json::nlohmann_json)
set_source_files_properties(make_report.cc PROPERTIES COMPILE_DEFINITIONS QUANTIZE_VERSION="${PROJECT_VERSION}")

# The page is compiled in, with its style and scripts in place.
foreach(part style.css common.js layout.js graph.js charts.js steps.js main.js)
  file(READ page/${part} text)
  get_filename_component(kind ${part} LAST_EXT)
  string(APPEND page${kind} "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
file(READ page/index.html page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/index.html)
string(CONFIGURE "${page.html}" page @ONLY)
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(quantize_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
