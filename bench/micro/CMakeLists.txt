find_package(benchmark CONFIG QUIET)
find_library(JEMALLOC_LIBRARY jemalloc)
find_path(JEMALLOC_INCLUDE_DIR jemalloc/jemalloc.h)
# A sanitizer brings its own allocator.
if(NOT benchmark_FOUND OR NOT JEMALLOC_LIBRARY OR NOT JEMALLOC_INCLUDE_DIR OR PMTREE_SANITIZE
   OR CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  message(STATUS "pmtree-micro is left out: it needs libbenchmark-dev and libjemalloc-dev, and no sanitizer")
  return()
endif()

add_executable(pmtree-micro buffer.cpp index.cpp main.cpp primitives.cpp store.cpp)
target_include_directories(pmtree-micro PRIVATE ..)
target_include_directories(pmtree-micro SYSTEM PRIVATE ${JEMALLOC_INCLUDE_DIR} ${XXHashHeader_INCLUDE_DIR})
target_link_libraries(pmtree-micro PRIVATE ${JEMALLOC_LIBRARY} pmtree::pmtree benchmark::benchmark PMDK::pmemobj PMDK::pmem)
set_target_properties(pmtree-micro PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
pmtree_warnings(pmtree-micro)
