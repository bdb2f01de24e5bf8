add_library(pmtree_any_store STATIC EXCLUDE_FROM_ALL any_store.cpp)
target_link_libraries(pmtree_any_store PUBLIC pmtree_crash_simulator pmtree_checked)
target_compile_options(pmtree_any_store PRIVATE $<$<CONFIG:Release>:-O1>)
pmtree_warnings(pmtree_any_store)

pmtree_add_test(store_test OPTIMIZED
  SOURCES api_test.cpp compaction_test.cpp limits_test.cpp salvage_test.cpp ../storage/counted_new.cpp
  LIBRARIES pmtree_any_store
  LABELS serial
)
pmtree_add_test(store_concurrency_test OPTIMIZED SOURCES concurrency_test.cpp LIBRARIES pmtree_any_store)
pmtree_add_test(store_crash_test SOURCES crash_test.cpp LIBRARIES pmtree_any_store LABELS serial)
