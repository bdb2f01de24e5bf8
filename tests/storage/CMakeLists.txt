pmtree_add_test(storage_test
  SOURCES counted_new.cpp fault_test.cpp limits_test.cpp open_test.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
