pmtree_add_test(rtree_test SOURCES member_test.cpp model_test.cpp store_test.cpp crash_test.cpp LIBRARIES pmtree_crash_simulator
                LABELS serial)
pmtree_add_test(rtree_concurrency_test OPTIMIZED SOURCES concurrency_test.cpp LIBRARIES pmtree_crash_simulator)
