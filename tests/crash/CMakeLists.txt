add_library(pmtree_crash_subject STATIC EXCLUDE_FROM_ALL subject.cpp)
target_link_libraries(pmtree_crash_subject PUBLIC pmtree_crash_simulator pmtree_checked)
target_compile_options(pmtree_crash_subject PRIVATE $<$<CONFIG:Release>:-O1>)
pmtree_warnings(pmtree_crash_subject)

pmtree_add_test(crash_test
  SOURCES backup_test.cpp index_test.cpp scenarios.cpp atomic_update_test.cpp trial.cpp
  LIBRARIES pmtree_crash_subject
  LABELS serial
)
add_test(NAME one_call_per_site
         COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/one_call_per_site.cmake)
