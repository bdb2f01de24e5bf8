add_library(pmtree_crash_subject STATIC EXCLUDE_FROM_ALL subject.cpp)
target_link_libraries(pmtree_crash_subject PUBLIC pmtree_crash_simulator)
target_compile_options(pmtree_crash_subject PRIVATE $<$<CONFIG:Release>:-O1>)
pmtree_warnings(pmtree_crash_subject)

pmtree_add_test(crash_test
  SOURCES index_test.cpp scenarios.cpp transaction_test.cpp trial.cpp
  LIBRARIES pmtree_crash_subject
  LABELS serial
)
