add_library(pmtree
  names.cpp
)
add_library(pmtree::pmtree ALIAS pmtree)
set_target_properties(pmtree PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
)
target_compile_features(pmtree PUBLIC cxx_std_20)
# Without this, position-independent code may not inline the library's own functions.
target_compile_options(pmtree PRIVATE -fno-semantic-interposition)
target_include_directories(pmtree PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(pmtree SYSTEM PRIVATE ${XXHashHeader_INCLUDE_DIR})
target_link_libraries(pmtree PUBLIC Threads::Threads PRIVATE PMDK::pmemobj PMDK::pmem NUMA::numa)
pmtree_warnings(pmtree)
