# The power-loss simulator and its model. Whatever links them chooses which build of the library to link after them.
add_library(pmtree_crash_simulator STATIC EXCLUDE_FROM_ALL crash_simulator.cpp folder.cpp journal.cpp ledger.cpp media.cpp)
target_include_directories(pmtree_crash_simulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(pmtree_crash_simulator PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(pmtree_crash_simulator PUBLIC cxx_std_20)
pmtree_warnings(pmtree_crash_simulator)
