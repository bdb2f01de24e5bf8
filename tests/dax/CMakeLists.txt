# Only the guest that tests/dax/run boots can run it, so it is no test of ctest's.
add_executable(dax_test EXCLUDE_FROM_ALL modes_test.cpp placement_test.cpp recovery_test.cpp)
target_include_directories(dax_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(dax_test PRIVATE pmtree::pmtree PMDK::pmemobj NUMA::numa GTest::gmock GTest::gtest_main)
target_compile_options(dax_test PRIVATE -O1)
pmtree_warnings(dax_test)
