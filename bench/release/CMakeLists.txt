# On its own, this folder builds the same program against another checkout: -DPMTREE_SOURCE=DIR.
if(NOT TARGET pmtree::pmtree)
  cmake_minimum_required(VERSION 3.22)
  project(pmtree_turns LANGUAGES C CXX)
  add_subdirectory(${PMTREE_SOURCE} pmtree)
endif()

add_executable(pmtree-turns turns.cpp)
target_link_libraries(pmtree-turns PRIVATE pmtree::pmtree)
set_target_properties(pmtree-turns PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
pmtree_warnings(pmtree-turns)
