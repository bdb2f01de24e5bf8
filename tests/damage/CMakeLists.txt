add_library(pmtree_specimens STATIC EXCLUDE_FROM_ALL specimens.cpp)
target_link_libraries(pmtree_specimens PUBLIC pmtree_any_store)
pmtree_warnings(pmtree_specimens)

add_library(pmtree_victim STATIC EXCLUDE_FROM_ALL calls.cpp victim.cpp)
target_link_libraries(pmtree_victim PUBLIC pmtree_crash_simulator pmtree_checked)
target_compile_options(pmtree_victim PRIVATE $<$<CONFIG:Release>:-O1>)
pmtree_warnings(pmtree_victim)

pmtree_add_test(damaged_reads_test SOURCES reads_test.cpp LIBRARIES pmtree_victim LABELS serial)
pmtree_add_test(damage_test SOURCES bad_sectors.cpp damage_test.cpp LIBRARIES pmtree_specimens LABELS serial)
pmtree_add_test(seal_test SOURCES seal_test.cpp validator_test.cpp LIBRARIES pmtree_crash_simulator)
# The stores are small, so a large allocation has trusted a damaged size.
pmtree_add_fuzzer(store_fuzzer
  SOURCES store_fuzzer.cpp
  LIBRARIES pmtree_victim
  ARGS -max_len=39 -len_control=0 -entropic=0 -malloc_limit_mb=48
)
if(PMTREE_FUZZ)
  # An input only says where to edit, so the values that the library compares are no guide to it.
  target_compile_options(pmtree PRIVATE -fno-sanitize-coverage=trace-cmp)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/system/hash.cpp TARGET_DIRECTORY pmtree
                              PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=undefined")
endif()
