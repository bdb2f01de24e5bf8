pmtree_add_test(read_only_test SOURCES files_test.cpp live_test.cpp workload.cpp LIBRARIES pmtree_specimens LABELS serial)
pmtree_add_test(read_only_threads_test OPTIMIZED SOURCES threads_test.cpp workload.cpp LIBRARIES pmtree_crash_simulator)
