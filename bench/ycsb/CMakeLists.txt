# Everything that knows no engine.
add_library(ycsb_harness STATIC
  input/line_reader.cpp
  input/properties.cpp
  input/trace.cpp
  input/workload.cpp
  plan/generator.cpp
  plan/planner.cpp
  plan/sources.cpp
  run/disk_usage.cpp
  run/phase_runner.cpp
  run/race.cpp
)
target_include_directories(ycsb_harness PUBLIC . ..)
target_link_libraries(ycsb_harness PUBLIC pmtree::pmtree fmt::fmt)
pmtree_warnings(ycsb_harness)

add_executable(pmtree-ycsb arguments.cpp main.cpp engines/pmtree.cpp report/json.cpp report/table.cpp)
set_target_properties(pmtree-ycsb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(pmtree-ycsb PRIVATE ycsb_harness CLI11::CLI11 nlohmann_json::nlohmann_json)
pmtree_warnings(pmtree-ycsb)
if(PMTREE_INSTALL)
  install(TARGETS pmtree-ycsb)
endif()

bench_use_peers(pmtree-ycsb)
bench_use(pmtree-ycsb absl "" libabsl-dev absl::btree)
