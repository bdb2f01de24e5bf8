pmtree_add_test(index_model_test OPTIMIZED SOURCES model_test.cpp LIBRARIES pmtree_crash_simulator LABELS serial)
pmtree_add_test(index_api_test
  SOURCES api_test.cpp cases_test.cpp early_split_test.cpp slot_order_test.cpp types_test.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
pmtree_add_test(large_value_test SOURCES large_value_test.cpp prefix_test.cpp LIBRARIES pmtree_crash_simulator)
pmtree_add_test(index_scale_test OPTIMIZED SOURCES scale_test.cpp LIBRARIES pmtree_crash_simulator LABELS unsanitized)
