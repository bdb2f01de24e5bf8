# Everything that knows no engine.
add_library(ycsb_harness STATIC
  input/line_reader.cpp
  input/properties.cpp
  input/trace.cpp
  input/workload.cpp
  plan/generator.cpp
  plan/planner.cpp
  plan/sources.cpp
  run/phase_runner.cpp
  run/race.cpp
)
target_include_directories(ycsb_harness PUBLIC . ..)
target_link_libraries(ycsb_harness PUBLIC pmtree::pmtree fmt::fmt)
pmtree_warnings(ycsb_harness)
