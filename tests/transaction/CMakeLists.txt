pmtree_add_test(transaction_test
  SOURCES api_test.cpp buffered_test.cpp change_filter_test.cpp limits_test.cpp model_test.cpp slab_heap_test.cpp
          undo_tree_test.cpp ../storage/counted_new.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
pmtree_add_test(transaction_concurrency_test OPTIMIZED
  SOURCES backlog_test.cpp checker.cpp copy_test.cpp serializability_test.cpp waiting_test.cpp
  LIBRARIES pmtree_crash_simulator
)
