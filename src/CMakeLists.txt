add_library(pmtree
  names.cpp
)
add_library(pmtree::pmtree ALIAS pmtree)
target_compile_features(pmtree PUBLIC cxx_std_20)
target_include_directories(pmtree PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(pmtree PUBLIC Threads::Threads PRIVATE pmemobj pmem numa)
pmtree_warnings(pmtree)
