pmtree_add_test(simd_test SOURCES simd_test.cpp LABELS serial)
target_compile_definitions(simd_test PRIVATE PMTREE_EVERY_SIMD_WIDTH)

pmtree_add_test(shipped_test SHIPPED
  SOURCES shipped_test.cpp tracer.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS unsanitized
)

# The target is never built: it only gives clang-tidy the file's flags.
add_library(aarch64_drain OBJECT EXCLUDE_FROM_ALL aarch64_drain.cpp)
target_link_libraries(aarch64_drain PRIVATE pmtree::pmtree)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")  # Clang would parse the instruction.
  add_test(NAME aarch64_drain_completes
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -S -o - -O1
                   -I ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/aarch64_drain.cpp)
  set_tests_properties(aarch64_drain_completes PROPERTIES PASS_REGULAR_EXPRESSION "dsb sy")
endif()
