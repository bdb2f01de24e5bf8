pmtree_add_test(compatibility_test SOURCES compatibility_test.cpp upgrade_test.cpp LIBRARIES pmtree_specimens LABELS serial)
target_compile_definitions(compatibility_test PRIVATE
  PMTREE_CMAKE="${CMAKE_COMMAND}"
  PMTREE_STORES="${CMAKE_CURRENT_SOURCE_DIR}/stores"
)

add_executable(make_stores make_stores.cpp)
target_link_libraries(make_stores PRIVATE pmtree_specimens)
target_compile_definitions(make_stores PRIVATE PMTREE_CMAKE="${CMAKE_COMMAND}")
pmtree_warnings(make_stores)
if(PMTREE_SANITIZE)
  set_target_properties(make_stores PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
