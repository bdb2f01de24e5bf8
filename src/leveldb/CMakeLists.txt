# The replacement for Debian's libleveldb.so.1d, on pmtree's public API, and the program that converts databases.
find_path(LevelDB_INCLUDE_DIR leveldb/helpers/memenv.h)
find_library(LevelDB_STATIC_LIBRARY libleveldb.a)
find_library(Snappy_LIBRARY snappy)
if(NOT LevelDB_INCLUDE_DIR OR NOT LevelDB_STATIC_LIBRARY OR NOT Snappy_LIBRARY)
  message(FATAL_ERROR "LevelDB was not found. Install it (Debian and Ubuntu: libleveldb-dev and libsnappy-dev), "
                      "or pass -DPMTREE_BUILD_LEVELDB=OFF.")
endif()

# Static, so that a program gets the real one even where LD_LIBRARY_PATH names the replacement.
add_library(pmtree_real_leveldb INTERFACE)
target_include_directories(pmtree_real_leveldb SYSTEM INTERFACE ${LevelDB_INCLUDE_DIR})
target_link_libraries(pmtree_real_leveldb INTERFACE ${LevelDB_STATIC_LIBRARY} ${Snappy_LIBRARY} Threads::Threads)

add_library(pmtree_leveldb_folder STATIC folder.cpp)
set_target_properties(pmtree_leveldb_folder PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(pmtree_leveldb_folder PUBLIC pmtree::pmtree)
pmtree_warnings(pmtree_leveldb_folder)

add_library(pmtree_leveldb SHARED
  c.cpp
  cache.cpp
  db.cpp
  env.cpp
  files.cpp
  filter_policy.cpp
  iterator.cpp
  options.cpp
  status.cpp
  write_batch.cpp
)
add_library(pmtree::leveldb ALIAS pmtree_leveldb)
set_target_properties(pmtree_leveldb PROPERTIES
  EXPORT_NAME leveldb
  OUTPUT_NAME leveldb
  SOVERSION 1d
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/leveldb
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
)
target_include_directories(pmtree_leveldb SYSTEM PUBLIC ${LevelDB_INCLUDE_DIR} PRIVATE ${XXHashHeader_INCLUDE_DIR})
target_compile_options(pmtree_leveldb PRIVATE ${PMTREE_REQUIRED_OPTIONS})
target_link_libraries(pmtree_leveldb PRIVATE pmtree_leveldb_folder)
target_link_options(pmtree_leveldb PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
pmtree_warnings(pmtree_leveldb)

add_library(pmtree_leveldb_convert STATIC convert.cpp)
target_link_libraries(pmtree_leveldb_convert PUBLIC pmtree_leveldb_folder pmtree_real_leveldb)
pmtree_warnings(pmtree_leveldb_convert)

add_executable(pmtree-leveldb convert_main.cpp)
set_target_properties(pmtree-leveldb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(pmtree-leveldb PRIVATE pmtree_leveldb_convert)
pmtree_warnings(pmtree-leveldb)

if(PMTREE_INSTALL)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_PREFIX}/lib/pmtree/leveldb ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(pmtree_leveldb PROPERTIES INSTALL_RPATH "$ORIGIN/${to_lib}")
  endif()
  # In a folder of its own, where it shadows nothing unless asked to.
  install(TARGETS pmtree_leveldb EXPORT pmtree-leveldb LIBRARY DESTINATION lib/pmtree/leveldb)
  install(EXPORT pmtree-leveldb NAMESPACE pmtree:: FILE pmtree-leveldb-targets.cmake
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/pmtree)
  install(TARGETS pmtree-leveldb)
endif()
