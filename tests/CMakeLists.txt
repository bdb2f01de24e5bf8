pmtree_require(GTest "libgtest-dev and libgmock-dev" BUILD_TESTING)

# Registers the program `name` as one ctest entry, unless this build skips one of the labels that follow.
# The presets skip "unsanitized" under every sanitizer, and "serial" under ThreadSanitizer.
function(pmtree_register_test name)
  set(labels ${ARGN})
  list(REMOVE_ITEM labels "" ${PMTREE_SKIP_LABELS})
  if(PMTREE_FUZZ OR NOT "${labels}" STREQUAL "${ARGN}")
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 600)
endfunction()

# pmtree_add_test(name SOURCES file... [LIBRARIES target...] [LABELS label...])
# A GoogleTest program. Its sources include from tests/, as in "support/model.hpp".
function(pmtree_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} pmtree::pmtree GTest::gmock GTest::gtest_main)
  pmtree_warnings(${name})
  pmtree_register_test(${name} ${arg_LABELS})
endfunction()

# pmtree_add_fuzzer(name SOURCES file... [LIBRARIES target...] [CORPUS folder] [ARGS libfuzzer-flag...])
# A libFuzzer target. With PMTREE_FUZZ, ctest runs it for PMTREE_FUZZ_SECONDS from the seeds in CORPUS. Without, it is
# not built, and is declared only so that clang-tidy knows its flags.
set(PMTREE_FUZZ_SECONDS 10 CACHE STRING "How long ctest runs each fuzz target")
function(pmtree_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "CORPUS" "SOURCES;LIBRARIES;ARGS")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} pmtree::pmtree)
  pmtree_warnings(${name})
  if(NOT PMTREE_FUZZ)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  # libFuzzer writes what it finds to the first folder, which keeps the seeds clean.
  set(folders ${CMAKE_CURRENT_BINARY_DIR}/${name}.corpus)
  file(MAKE_DIRECTORY ${folders})
  if(arg_CORPUS)
    cmake_path(ABSOLUTE_PATH arg_CORPUS)
    list(APPEND folders ${arg_CORPUS})
  endif()
  add_test(NAME ${name} COMMAND ${name} -max_total_time=${PMTREE_FUZZ_SECONDS} -timeout=30 ${arg_ARGS} ${folders})
endfunction()

if(PMTREE_BUILD_BENCH AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/bench/CMakeLists.txt)
  add_subdirectory(bench)
endif()
