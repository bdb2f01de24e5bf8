# Keeps C binaries working with later shared libraries, and stops C++ binaries from using another release's.
# The C++ headers inline private layouts into their callers, so only the C ABI is stable.

get_target_property(library_type pmtree TYPE)
if(NOT library_type STREQUAL "SHARED_LIBRARY")
  return()
endif()

# Links `target` with a version script of the given text.
function(pmtree_version_script target text)
  set(script ${PROJECT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${text}\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# Binaries built against 1.0 ask for libpmtree.so.1, and for C++ symbols of no version, which the loader would bind to
# any version. So that name belongs to a second library, which exports only the C functions. It has its own copy of
# the code, because depending on the main library would bring the C++ symbols back into reach.
if(PMTREE_INSTALL)
  add_library(pmtree_so1 SHARED $<TARGET_OBJECTS:pmtree>)
  set_target_properties(pmtree_so1 PROPERTIES
    OUTPUT_NAME pmtree
    VERSION 1.${PROJECT_VERSION}
    SOVERSION 1
    LINKER_LANGUAGE CXX
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/so1  # Its libpmtree.so must not replace the main library's.
  )
  # Copied here, before the main library gets its own version script.
  foreach(property LINK_LIBRARIES LINK_OPTIONS LINK_FLAGS)
    get_property(value TARGET pmtree PROPERTY ${property})
    set_property(TARGET pmtree_so1 PROPERTY ${property} "${value}")
  endforeach()
  pmtree_version_script(pmtree_so1 "{ global: pmtree_*; local: *; };")
endif()

# A mangled name that mentions the namespace has "6pmtree" in it. The loader refuses a binary that needs a version which
# the library lacks. The C functions have no version, so a binary that calls only those needs none.
pmtree_version_script(pmtree "PMTREE_CXX_${PROJECT_VERSION} { global: _Z*6pmtree*; };")
