add_executable(c_api_test
  boundary_test.c
  index_test.c
  iterator_test.c
  main.c
  maintenance_test.c
  store_test.c
  support.c
  transaction_test.c
)
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_definitions(c_api_test PRIVATE _XOPEN_SOURCE=700 PACKAGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(c_api_test PRIVATE pmtree::pmtree)
pmtree_warnings(c_api_test)
pmtree_register_test(c_api_test)
