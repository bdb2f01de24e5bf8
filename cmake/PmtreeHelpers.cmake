# What the library needs whatever its host's flags are. Without the first, position-independent code may not inline the
# library's own functions. Without the second, the R-tree may not notice a NaN.
set(PMTREE_REQUIRED_OPTIONS -fno-semantic-interposition -fno-fast-math)

# Turns on the warnings for one of the project's own targets. Consumers never inherit them.
function(pmtree_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion)
  if(PMTREE_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Compiles a library's sources from src/system as one unit, since most of their time goes on parsing headers.
function(pmtree_join_system_sources target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "system/[^/]+$")
  list(FILTER sources EXCLUDE REGEX "avx2")  # The others must not get its instructions.
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP system)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Finds a package that only an optional part needs, or stops and names both ways out.
macro(pmtree_require package debian_package option)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR
      "${package} was not found. Install it (Debian and Ubuntu: ${debian_package}), or pass -D${option}=OFF. "
      "For the library alone, pass -DPMTREE_BUILD_TOOL=OFF -DPMTREE_BUILD_BENCH=OFF -DBUILD_TESTING=OFF.")
  endif()
endmacro()

# Another build of the library, for a test or a benchmark that needs other flags.
function(pmtree_add_copy target)
  get_target_property(sources pmtree SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
  pmtree_join_system_sources(${target})
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:pmtree,COMPILE_DEFINITIONS>)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PRIVATE ${XXHashHeader_INCLUDE_DIR})
  target_link_libraries(${target} PUBLIC Threads::Threads PRIVATE PMDK::pmemobj PMDK::pmem NUMA::numa)
  pmtree_warnings(${target})
endfunction()
