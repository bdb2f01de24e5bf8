# Settings that affect a whole build, and so apply only when pmtree is the top-level project.

option(BUILD_TESTING "Build the tests and the examples" ON)
option(PMTREE_FUZZ "Build the libFuzzer targets instead of the tests (needs Clang)" OFF)
set(PMTREE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them")
set(PMTREE_SKIP_LABELS "" CACHE STRING "Tests with any of these labels are neither built nor run")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

if(PMTREE_SANITIZE)
  add_compile_options(-fsanitize=${PMTREE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PMTREE_SANITIZE})
endif()

if(PMTREE_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "PMTREE_FUZZ needs Clang, for libFuzzer. Use the preset: cmake --preset fuzz")
  endif()
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/fuzz-ignorelist.txt)
endif()
