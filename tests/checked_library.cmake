# pmtree_checked is the library with its assertions on, which most tests link. Under a sanitizer that is the only build.
if(PMTREE_SANITIZE)
  target_compile_definitions(pmtree PUBLIC PMTREE_ASSERTIONS)
  add_library(pmtree_checked ALIAS pmtree)
  return()
endif()

pmtree_add_copy(pmtree_checked)
target_compile_definitions(pmtree_checked PUBLIC PMTREE_ASSERTIONS)
target_compile_options(pmtree_checked PRIVATE $<$<CONFIG:Release>:-O2>)
