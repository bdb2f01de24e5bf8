# The power-loss simulator and its model. Whatever links them may also include from src/.
add_library(pmtree_crash_simulator STATIC EXCLUDE_FROM_ALL crash_simulator.cpp folder.cpp ledger.cpp media.cpp)
target_include_directories(pmtree_crash_simulator PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(pmtree_crash_simulator PUBLIC pmtree::pmtree)
pmtree_warnings(pmtree_crash_simulator)
