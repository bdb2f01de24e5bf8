add_executable(pmtree-disk
  engines/pmtree.cpp
  main.cpp
  page_cache.cpp
  phases/cold.cpp
  phases/memory.cpp
  phases/queue.cpp
  phases/recovery.cpp
  phases/small.cpp
  phases/stalls.cpp
  phases/warm.cpp
  records.cpp
  results.cpp
  steps.cpp
)
set_target_properties(pmtree-disk PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(pmtree-disk PRIVATE .)
target_link_libraries(pmtree-disk PRIVATE ycsb_harness CLI11::CLI11 nlohmann_json::nlohmann_json)
pmtree_warnings(pmtree-disk)
if(TARGET pmtree_tool)
  add_dependencies(pmtree-disk pmtree_tool)  # For cold-dump.
endif()
bench_use_peers(pmtree-disk)
