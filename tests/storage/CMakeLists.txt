pmtree_add_test(storage_test
  SOURCES assertions_test.cpp counted_new.cpp device_test.cpp fault_test.cpp folder_test.cpp limits_test.cpp open_test.cpp
          pmem_test.cpp space_test.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
pmtree_add_test(read_ahead_test SOURCES read_ahead_test.cpp LIBRARIES pmtree_crash_simulator)
