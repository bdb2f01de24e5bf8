# One object, linked to each library.
add_library(leveldb_answers OBJECT answers.cpp)
target_include_directories(leveldb_answers SYSTEM PRIVATE ${LevelDB_INCLUDE_DIR})
target_compile_features(leveldb_answers PRIVATE cxx_std_20)
pmtree_warnings(leveldb_answers)
add_executable(real_answers $<TARGET_OBJECTS:leveldb_answers>)
target_link_libraries(real_answers PRIVATE pmtree_real_leveldb)
add_executable(our_answers $<TARGET_OBJECTS:leveldb_answers>)
target_link_libraries(our_answers PRIVATE pmtree::leveldb)

pmtree_add_test(leveldb_test SHIPPED SOURCES db_test.cpp env_test.cpp LIBRARIES pmtree::leveldb)
pmtree_add_test(leveldb_programs_test SHIPPED SOURCES programs_test.cpp LIBRARIES pmtree::leveldb LABELS serial)
target_compile_definitions(leveldb_programs_test PRIVATE
  REAL_ANSWERS="$<TARGET_FILE:real_answers>"
  OUR_ANSWERS="$<TARGET_FILE:our_answers>"
  CONVERTER="$<TARGET_FILE:pmtree-leveldb>"
)
add_dependencies(leveldb_programs_test real_answers our_answers pmtree-leveldb)

# The replacement's folder steps beside the real library, which cannot share a program with the replacement's `DB`.
pmtree_add_test(leveldb_crash_test SHIPPED SOURCES crash_test.cpp disk.cpp recorder.cpp
                LIBRARIES pmtree_crash_simulator pmtree_leveldb_convert LABELS serial)
target_include_directories(leveldb_crash_test PRIVATE ${PROJECT_SOURCE_DIR}/src/leveldb)
