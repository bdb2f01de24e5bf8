# A stranger's project. It takes pmtree from PMTREE_GIT_URL or PMTREE_SOURCE if one is set, and else finds it installed.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

# The host's BUILD_TESTING is on, which must not bring in pmtree's tests.
include(CTest)

if(PMTREE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(pmtree GIT_REPOSITORY ${PMTREE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(pmtree)
elseif(PMTREE_SOURCE)
  add_subdirectory(${PMTREE_SOURCE} pmtree)
else()
  set(PMTREE_WANTED 1.0 CACHE STRING "The version to ask for")
  find_package(pmtree ${PMTREE_WANTED} CONFIG REQUIRED)
endif()

foreach(source use_cpp.cpp use_c.c)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE pmtree::pmtree)
  target_compile_options(${program} PRIVATE -Wall -Wextra -Wpedantic -Werror)
  # As system headers, pmtree's would have their warnings hidden.
  set_target_properties(${program} PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
  add_test(NAME ${program} COMMAND ${program} ${program}.store)
endforeach()
