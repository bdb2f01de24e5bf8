# Finds libnuma, and defines NUMA::numa.

find_path(NUMA_INCLUDE_DIR numa.h)
find_library(NUMA_LIBRARY numa)
mark_as_advanced(NUMA_INCLUDE_DIR NUMA_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NUMA
  REQUIRED_VARS NUMA_LIBRARY NUMA_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "pmtree needs libnuma (Debian and Ubuntu: libnuma-dev)."
)

if(NUMA_FOUND AND NOT TARGET NUMA::numa)
  add_library(NUMA::numa UNKNOWN IMPORTED)
  set_target_properties(NUMA::numa PROPERTIES
    IMPORTED_LOCATION ${NUMA_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${NUMA_INCLUDE_DIR}
  )
endif()
