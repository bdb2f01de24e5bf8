# Finds xxhash.h, and sets XXHashHeader_INCLUDE_DIR. The library inlines xxHash, so nothing links to it.

find_path(XXHashHeader_INCLUDE_DIR xxhash.h)
mark_as_advanced(XXHashHeader_INCLUDE_DIR)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(XXHashHeader
  REQUIRED_VARS XXHashHeader_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Building pmtree needs xxHash (Debian and Ubuntu: libxxhash-dev)."
)
