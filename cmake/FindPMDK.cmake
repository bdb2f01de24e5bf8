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

if(PMDK_FOUND AND NOT TARGET PMDK::pmem)
  add_library(PMDK::pmem UNKNOWN IMPORTED)
  set_target_properties(PMDK::pmem PROPERTIES
    IMPORTED_LOCATION ${PMDK_PMEM_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${PMDK_PMEM_INCLUDE_DIR}
  )
endif()
if(PMDK_FOUND AND NOT TARGET PMDK::pmemobj)
  add_library(PMDK::pmemobj UNKNOWN IMPORTED)
  set_target_properties(PMDK::pmemobj PROPERTIES
    IMPORTED_LOCATION ${PMDK_PMEMOBJ_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${PMDK_PMEMOBJ_INCLUDE_DIR}
  )
endif()
