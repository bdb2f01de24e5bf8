pmtree_require(CSV libcsv-dev PMTREE_BUILD_TOOL)

# The text formats stand apart, so that they are fuzzed in builds that have no tool.
add_library(pmtree_cli_text STATIC EXCLUDE_FROM_ALL
  text/csv_delimiter.cpp
  text/csv_records.cpp
  text/csv_rows.cpp
  text/escape.cpp
  text/field_type.cpp
  text/lmdb_dump.cpp
  text/lmdb_header.cpp
  text/record_reader.cpp
  text/shape.cpp
  text/tab_lines.cpp
  text/text_input.cpp
)
target_include_directories(pmtree_cli_text PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pmtree_cli_text PUBLIC pmtree::pmtree CSV::csv)
pmtree_warnings(pmtree_cli_text)

if(NOT PMTREE_BUILD_TOOL)
  return()
endif()

pmtree_require(CLI11 libcli11-dev PMTREE_BUILD_TOOL)
pmtree_require(nlohmann_json nlohmann-json3-dev PMTREE_BUILD_TOOL)

add_executable(pmtree_tool
  batch_writer.cpp
  dump.cpp
  erase.cpp
  json_lines.cpp
  key_range.cpp
  load.cpp
  main.cpp
  maintenance.cpp
  output.cpp
  progress.cpp
  scan.cpp
  single_key.cpp
  store.cpp
)
set_target_properties(pmtree_tool PROPERTIES OUTPUT_NAME pmtree RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_definitions(pmtree_tool PRIVATE PMTREE_VERSION="${PROJECT_VERSION}")
target_link_libraries(pmtree_tool PRIVATE pmtree_cli_text CLI11::CLI11 nlohmann_json::nlohmann_json)
pmtree_warnings(pmtree_tool)
# These run once, and optimizing CLI11 and the JSON library takes longer than compiling the rest.
set_source_files_properties(main.cpp maintenance.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
# Most of the others' time goes on parsing the same headers.
set_target_properties(pmtree_tool PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if(PMTREE_INSTALL)
  install(TARGETS pmtree_tool)
endif()
