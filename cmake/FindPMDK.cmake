# Finds PMDK's libpmemobj and libpmem, and defines PMDK::pmemobj and PMDK::pmem.

find_path(PMDK_PMEMOBJ_INCLUDE_DIR libpmemobj.h)
find_library(PMDK_PMEMOBJ_LIBRARY pmemobj)
find_path(PMDK_PMEM_INCLUDE_DIR libpmem.h)
find_library(PMDK_PMEM_LIBRARY pmem)
mark_as_advanced(PMDK_PMEMOBJ_INCLUDE_DIR PMDK_PMEMOBJ_LIBRARY PMDK_PMEM_INCLUDE_DIR PMDK_PMEM_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(PMDK
  REQUIRED_VARS PMDK_PMEMOBJ_LIBRARY PMDK_PMEMOBJ_INCLUDE_DIR PMDK_PMEM_LIBRARY PMDK_PMEM_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "pmtree needs PMDK (Debian and Ubuntu: libpmemobj-dev and libpmem-dev)."
)

foreach(pmdk_library IN ITEMS pmem pmemobj)
  string(TOUPPER PMDK_${pmdk_library} pmdk_prefix)
  if(PMDK_FOUND AND NOT TARGET PMDK::${pmdk_library})
    add_library(PMDK::${pmdk_library} UNKNOWN IMPORTED)
    set_target_properties(PMDK::${pmdk_library} PROPERTIES
      IMPORTED_LOCATION ${${pmdk_prefix}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${pmdk_prefix}_INCLUDE_DIR}
    )
  endif()
endforeach()
