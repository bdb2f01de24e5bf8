# Links the shared libraries. It keeps C binaries working with later ones, and stops C++ binaries from using another
# release's. The C++ headers inline private layouts into their callers, so only the C ABI is stable.

# Links `target` with a version script of the given text.
function(pmtree_version_script target text)
  set(script ${PROJECT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${text}\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# Links the main library's objects again, as libpmtree.so.`soversion`. Each has a `folder` to itself, where its
# libpmtree.so hides no other library.
function(pmtree_link_again target soversion folder)
  add_library(${target} SHARED $<TARGET_OBJECTS:pmtree>)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME pmtree
    VERSION ${soversion}.${PROJECT_VERSION}
    SOVERSION ${soversion}
    LINKER_LANGUAGE CXX
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
  )
  foreach(property LINK_LIBRARIES LINK_OPTIONS LINK_FLAGS)
    get_property(value TARGET pmtree PROPERTY ${property})
    set_property(TARGET ${target} PROPERTY ${property} "${value}")
  endforeach()
endfunction()

get_target_property(library_type pmtree TYPE)
if(library_type STREQUAL "SHARED_LIBRARY")
  set(shared_library pmtree)
elseif(PMTREE_INSTALL AND PMTREE_INSTALL_SHARED)
  set(shared_library pmtree_shared)
  get_target_property(soversion pmtree SOVERSION)
  pmtree_link_again(pmtree_shared ${soversion} shared)
  set_target_properties(pmtree_shared PROPERTIES EXPORT_NAME shared)
  target_compile_features(pmtree_shared INTERFACE cxx_std_20)
  target_link_libraries(pmtree_shared INTERFACE Threads::Threads)
else()
  return()
endif()

# Binaries built against 1.0 ask for libpmtree.so.1, and for C++ symbols of no version, which the loader would bind to
# any version. So that name belongs to a second library, which exports only the C functions. It has its own copy of
# the code, because depending on the main library would bring the C++ symbols back into reach.
if(PMTREE_INSTALL)
  pmtree_link_again(pmtree_so1 1 so1)  # Before the main library gets its own version script.
  pmtree_version_script(pmtree_so1 "{ global: pmtree_*; local: *; };")
endif()

# A mangled name that mentions the namespace has "6pmtree" in it. The loader refuses a binary that needs a version which
# the library lacks. The C functions have no version, so a binary that calls only those needs none.
pmtree_version_script(${shared_library} "PMTREE_CXX_${PROJECT_VERSION} { global: _Z*6pmtree*; };")
