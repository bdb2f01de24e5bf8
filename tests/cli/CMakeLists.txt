pmtree_add_fuzzer(cli_records_fuzzer SOURCES records_fuzzer.cpp LIBRARIES pmtree_cli_text CORPUS corpus)

# Under the sanitizers, the fuzzer covers the parsers.
if(PMTREE_BUILD_TOOL)
  pmtree_add_test(cli_test SHIPPED SOURCES csv_test.cpp dump_test.cpp text_test.cpp tool_test.cpp
    LIBRARIES pmtree_cli_text pmtree_crash_simulator)
  add_dependencies(cli_test pmtree_tool)
  target_compile_definitions(cli_test PRIVATE TOOL_FOLDER="$<TARGET_FILE_DIR:pmtree_tool>")
endif()
