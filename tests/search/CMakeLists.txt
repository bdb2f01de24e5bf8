pmtree_add_test(art_test SOURCES art_test.cpp LIBRARIES pmtree_crash_simulator LABELS serial)
