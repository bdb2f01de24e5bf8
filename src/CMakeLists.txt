# Each file in layers/ compiles the definitions of one folder under include/pmtree/detail, and instantiates its templates.
add_library(pmtree
  c_api.cpp
  layers/buffer.cpp
  layers/catalogue.cpp
  layers/concurrency.cpp
  layers/data.cpp
  layers/engine.cpp
  layers/engine_read_only.cpp
  layers/engine_rtree.cpp
  layers/engine_transactions.cpp
  layers/follower.cpp
  layers/history.cpp
  layers/platform.cpp
  layers/salvage.cpp
  layers/search.cpp
  layers/smo.cpp
  layers/spatial.cpp
  layers/storage.cpp
  layers/tree.cpp
  layers/types.cpp
  system/access.cpp
  system/descriptor.cpp
  system/failure.cpp
  system/file.cpp
  system/folder.cpp
  system/hash.cpp
  system/hash_avx2.cpp
  system/inode.cpp
  system/mapping.cpp
  system/pmdk.cpp
  system/pmdk_gate.cpp
  system/pmem_device.cpp
  system/topology.cpp
  system/write_back.cpp
)
add_library(pmtree::pmtree ALIAS pmtree)
set_target_properties(pmtree PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION 2.${PROJECT_VERSION}
  SOVERSION 2  # Of the C ABI, so it stays. cmake/PmtreeAbi.cmake ties the C++ symbols to one release.
)
# The others must not get its instructions.
set_source_files_properties(system/hash_avx2.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The release preset turns this off, since clang-tidy needs a command for every file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  pmtree_join_system_sources(pmtree)
endif()
target_compile_features(pmtree PUBLIC cxx_std_20)
target_compile_options(pmtree PRIVATE ${PMTREE_REQUIRED_OPTIONS})
target_include_directories(pmtree PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(pmtree SYSTEM PRIVATE ${XXHashHeader_INCLUDE_DIR})
target_link_libraries(pmtree PUBLIC Threads::Threads PRIVATE PMDK::pmemobj PMDK::pmem NUMA::numa)
pmtree_warnings(pmtree)
