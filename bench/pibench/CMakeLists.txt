add_library(pmtree_pibench MODULE wrapper.cpp)
set_target_properties(pmtree_pibench PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
)
target_include_directories(pmtree_pibench PRIVATE ..)
target_link_libraries(pmtree_pibench PRIVATE pmtree::pmtree)
pmtree_warnings(pmtree_pibench)
if(PMTREE_INSTALL)
  install(TARGETS pmtree_pibench DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
