# Everything that knows no engine.
add_library(ycsb_harness STATIC
  input/line_reader.cpp
  input/properties.cpp
  input/trace.cpp
  input/workload.cpp
  plan/generator.cpp
  plan/planner.cpp
  plan/sources.cpp
  run/disk_usage.cpp
  run/phase_runner.cpp
  run/race.cpp
)
target_include_directories(ycsb_harness PUBLIC . ..)
target_link_libraries(ycsb_harness PUBLIC pmtree::pmtree fmt::fmt)
pmtree_warnings(ycsb_harness)

add_executable(pmtree-ycsb arguments.cpp main.cpp engines/pmtree.cpp report/json.cpp report/table.cpp)
set_target_properties(pmtree-ycsb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin YCSB_ENGINES pmtree)
target_link_libraries(pmtree-ycsb PRIVATE ycsb_harness CLI11::CLI11 nlohmann_json::nlohmann_json)
pmtree_warnings(pmtree-ycsb)
if(PMTREE_INSTALL)
  install(TARGETS pmtree-ycsb)
endif()

# Links the library `name` and defines YCSB_WITH_<NAME>, if it is installed and PMTREE_BENCH_<NAME> is on.
# Without a `header`, the library is a CMake package, and the last argument names its target.
function(ycsb_use name header debian_package)
  string(TOUPPER ${name} upper)
  option(PMTREE_BENCH_${upper} "Build pmtree-ycsb with ${name}, if it is installed" ON)
  if(NOT PMTREE_BENCH_${upper})
    return()
  endif()
  if(header)
    find_path(${upper}_INCLUDE_DIR ${header})
    find_library(${upper}_LIBRARY ${name})
  else()
    find_package(${name} CONFIG QUIET)
  endif()
  if(header AND ${upper}_INCLUDE_DIR AND ${upper}_LIBRARY)
    target_include_directories(pmtree-ycsb SYSTEM PRIVATE ${${upper}_INCLUDE_DIR})
    target_link_libraries(pmtree-ycsb PRIVATE ${${upper}_LIBRARY})
  elseif(NOT header AND ${name}_FOUND)
    target_link_libraries(pmtree-ycsb PRIVATE ${ARGN})
  else()
    message(STATUS "pmtree-ycsb is built without ${name} (Debian and Ubuntu: ${debian_package})")
    return()
  endif()
  target_compile_definitions(pmtree-ycsb PRIVATE YCSB_WITH_${upper})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/engines/${name}.cpp)
    target_sources(pmtree-ycsb PRIVATE engines/${name}.cpp)
    set_property(TARGET pmtree-ycsb APPEND PROPERTY YCSB_ENGINES ${name})
  endif()
endfunction()

# A sanitizer brings its own allocator.
if(NOT PMTREE_SANITIZE AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  ycsb_use(jemalloc jemalloc/jemalloc.h libjemalloc-dev)
endif()
ycsb_use(lmdb lmdb.h liblmdb-dev)

set(PMTREE_ROCKSDB_ROOT "" CACHE PATH "A RocksDB to use instead of the system's: the folder that has include/ and lib/")
if(PMTREE_ROCKSDB_ROOT)
  # Nowhere else is searched, so that a mistyped folder cannot fall back on the system's debug build.
  find_path(chosen_headers rocksdb/db.h PATHS ${PMTREE_ROCKSDB_ROOT}/include NO_DEFAULT_PATH NO_CACHE)
  find_library(chosen_library rocksdb PATHS ${PMTREE_ROCKSDB_ROOT} NO_DEFAULT_PATH NO_CACHE
               PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE})
  if(NOT chosen_headers OR NOT chosen_library)
    message(FATAL_ERROR "PMTREE_ROCKSDB_ROOT is ${PMTREE_ROCKSDB_ROOT}, which lacks RocksDB's headers or its library.")
  endif()
  set(ROCKSDB_INCLUDE_DIR ${chosen_headers})
  set(ROCKSDB_LIBRARY ${chosen_library})
  # A RocksDB from a newer compiler than the system's, as in a conda environment, has its C++ runtime beside it.
  cmake_path(REPLACE_FILENAME chosen_library libstdc++.so OUTPUT_VARIABLE runtime)
  if(EXISTS ${runtime})
    target_link_libraries(pmtree-ycsb PRIVATE ${runtime})
  endif()
  set_target_properties(pmtree-ycsb PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
ycsb_use(rocksdb rocksdb/db.h librocksdb-dev)
set_target_properties(pmtree-ycsb PROPERTIES YCSB_ROCKSDB_LIBRARY "${ROCKSDB_LIBRARY}")
ycsb_use(absl "" libabsl-dev absl::btree)
