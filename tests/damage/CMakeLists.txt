add_library(pmtree_specimens STATIC EXCLUDE_FROM_ALL specimens.cpp)
target_link_libraries(pmtree_specimens PUBLIC pmtree_any_store)
pmtree_warnings(pmtree_specimens)

pmtree_add_test(damage_test SOURCES bad_sectors.cpp damage_test.cpp LIBRARIES pmtree_specimens LABELS serial)
pmtree_add_test(seal_test SOURCES seal_test.cpp LIBRARIES pmtree_crash_simulator)
pmtree_add_fuzzer(store_fuzzer SOURCES store_fuzzer.cpp LIBRARIES pmtree_specimens ARGS -max_len=128 -len_control=0)
