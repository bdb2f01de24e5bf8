# pmtree_add_example(source [argument...])
# Builds an example. ctest runs it with a path for a new store and then the arguments, and it must exit with 0.
function(pmtree_add_example source)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE pmtree::pmtree)
  pmtree_warnings(${name})
  set(in_scratch [[scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT && "$0" "$scratch/store" "$@"]])
  add_test(NAME example_${name} COMMAND sh -c "${in_scratch}" $<TARGET_FILE:${name}> ${ARGN})
  set_tests_properties(example_${name} PROPERTIES TIMEOUT 120)
endfunction()

pmtree_add_example(from_c.c)
pmtree_add_example(rename_from_c.c)
pmtree_add_example(kill_and_recover.cpp 100000)
pmtree_add_example(gazetteer.cpp)
pmtree_add_example(table.cpp)
pmtree_add_example(guide.cpp)
pmtree_add_example(first.cpp)
pmtree_add_example(shop.cpp)
pmtree_add_example(photos.cpp)
pmtree_add_example(bank.cpp)
pmtree_add_example(orders.cpp)
pmtree_add_example(killed_bank.cpp 20000)

# Released programs must keep working as they were written. To improve one that is listed, first move the released text
# to tests/compatibility, and go on building it from there.
pmtree_add_example(${PROJECT_SOURCE_DIR}/tests/compatibility/released_table.cpp)
pmtree_add_example(${PROJECT_SOURCE_DIR}/tests/compatibility/released_rtree_map.cpp)
add_test(NAME released_examples_unchanged COMMAND sha256sum --check tests/compatibility/released_examples.sha256
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# The code on these pages is the code that is compiled.
function(pmtree_match_page name page)
  list(JOIN ARGN , programs)
  add_test(NAME ${name}_matches COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DPROGRAMS=${programs} -P page_matches.cmake
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()
pmtree_match_page(guide ../guide.md guide.cpp photos.cpp)
pmtree_match_page(operations ../operations.md guide.cpp)
pmtree_match_page(store ../store.md shop.cpp)
pmtree_match_page(transactions ../transactions.md bank.cpp)
pmtree_match_page(rtree ../rtree.md gazetteer.cpp)
pmtree_match_page(c_api ../c-api.md from_c.c rename_from_c.c)
pmtree_match_page(readme ../../README.md orders.cpp)
