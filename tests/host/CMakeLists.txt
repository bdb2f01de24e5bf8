pmtree_add_test(host_test SOURCES descriptors_test.cpp process_test.cpp LIBRARIES pmtree_crash_simulator)

pmtree_add_test(plugin_test SHIPPED
  SOURCES plugin_test.cpp
  LIBRARIES pmtree_crash_simulator ${CMAKE_DL_LIBS}
  LABELS unsanitized
)
add_library(host_plugin MODULE EXCLUDE_FROM_ALL plugin.cpp)
target_link_libraries(host_plugin PRIVATE pmtree::pmtree)
# The loader never unloads a library that exports one of GCC's unique symbols.
target_link_options(host_plugin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)
target_compile_options(host_plugin PRIVATE -O0)
pmtree_warnings(host_plugin)
add_dependencies(plugin_test host_plugin)
target_compile_definitions(plugin_test PRIVATE PLUGIN="$<TARGET_FILE:host_plugin>")
