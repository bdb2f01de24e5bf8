pmtree_add_test(buffer_crash_test
  SOURCES crash_test.cpp
  LIBRARIES pmtree_crash_subject
  LABELS serial
)
pmtree_add_test(buffer_test
  SOURCES buffer_test.cpp crowd_test.cpp full_store_test.cpp memtable_test.cpp scout_test.cpp stream_test.cpp
    waiting_test.cpp write_order_test.cpp
  LIBRARIES pmtree_crash_simulator
)
pmtree_add_test(buffer_memory_test
  SOURCES memory_test.cpp ../storage/counted_new.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
