add_library(pmtree
  c_api.cpp
  key_codec.cpp
  names.cpp
  platform/assert.cpp
  platform/bytes.cpp
  platform/cpu.cpp
  platform/descriptor.cpp
  concurrency/backoff.cpp
  concurrency/participants.cpp
  spatial/any_rtree.cpp
  spatial/check.cpp
  spatial/partition.cpp
  spatial/reshape.cpp
  spatial/search.cpp
  spatial/space.cpp
  spatial/tree.cpp
  storage/access.cpp
  storage/audit.cpp
  storage/boot.cpp
  storage/directory.cpp
  storage/failure.cpp
  storage/file.cpp
  storage/file_sync.cpp
  storage/folder.cpp
  storage/heap.cpp
  storage/inode.cpp
  storage/redo_log.cpp
  storage/mapping.cpp
  storage/persistence.cpp
  storage/pmdk.cpp
  storage/pmdk_gate.cpp
  storage/pool.cpp
  storage/pool_set.cpp
  storage/seals.cpp
  storage/staged_copy.cpp
  storage/storage.cpp
  storage/topology.cpp
  storage/atomic_update.cpp
  search/art.cpp
  search/art_audit.cpp
  search/art_editor.cpp
  search/art_image.cpp
  data/order_cache.cpp
  data/overflow.cpp
  data/packed_layout.cpp
  data/slot_order.cpp
  smo/smo_log.cpp
  smo/updater.cpp
  tree/early_splitter.cpp
  tree/locked_run.cpp
  tree/restructure.cpp
  tree/tree_scanner.cpp
  tree/tree.cpp
  tree/tree_audit.cpp
  tree/checked_locator.cpp
  tree/write_list.cpp
  buffer/drainer.cpp
  buffer/log_file.cpp
  buffer/log_format.cpp
  buffer/log_replay.cpp
  buffer/merged_scanner.cpp
  buffer/range_buffer.cpp
  buffer/range_table.cpp
  buffer/write_buffer.cpp
  buffer/write_log.cpp
  engine/any_index.cpp
  engine/engine.cpp
  engine/errors.cpp
  salvage/log_reader.cpp
  salvage/rescue_index.cpp
  salvage/rescue_rtree.cpp
  salvage/salvage.cpp
  salvage/damaged_store.cpp
)
add_library(pmtree::pmtree ALIAS pmtree)
set_target_properties(pmtree PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION 2.${PROJECT_VERSION}
  SOVERSION 2  # Of the C ABI, so it stays. cmake/PmtreeAbi.cmake ties the C++ symbols to one release.
)
# Most of the build's time goes on parsing headers, so each folder is compiled as one unit. The release preset turns
# this off, since clang-tidy needs a command for every file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  get_target_property(sources pmtree SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "pmtree_${folder}")
  endforeach()
  set_target_properties(pmtree PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()
target_compile_features(pmtree PUBLIC cxx_std_20)
# Without this, position-independent code may not inline the library's own functions.
target_compile_options(pmtree PRIVATE -fno-semantic-interposition)
target_include_directories(pmtree PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(pmtree PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(pmtree SYSTEM PRIVATE ${XXHashHeader_INCLUDE_DIR})
target_link_libraries(pmtree PUBLIC Threads::Threads PRIVATE PMDK::pmemobj PMDK::pmem NUMA::numa)
pmtree_warnings(pmtree)
