pmtree_add_test(index_model_test SOURCES model_test.cpp LIBRARIES pmtree_crash_simulator LABELS serial)
pmtree_add_test(index_api_test
  SOURCES api_test.cpp cases_test.cpp early_split_test.cpp types_test.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
# These take longer to optimize than to run.
target_compile_options(index_api_test PRIVATE -O0)
pmtree_add_test(large_value_test SOURCES large_value_test.cpp prefix_test.cpp LIBRARIES pmtree_crash_simulator)
pmtree_add_test(index_scale_test SOURCES scale_test.cpp LIBRARIES pmtree_crash_simulator LABELS unsanitized)
