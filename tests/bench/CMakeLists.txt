if(PMTREE_BUILD_BENCH)
  pmtree_require(nlohmann_json nlohmann-json3-dev PMTREE_BUILD_BENCH)
  pmtree_add_test(bench_test SHIPPED
    SOURCES disk_test.cpp ${PROJECT_SOURCE_DIR}/bench/disk/records.cpp harness_test.cpp input_test.cpp
            pibench_test.cpp programs_test.cpp
    LIBRARIES ycsb_harness nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS}
  )
  add_dependencies(bench_test pmtree-ycsb pmtree_pibench)
  target_compile_definitions(bench_test PRIVATE
    YCSB_PROGRAM="$<TARGET_FILE:pmtree-ycsb>"
    YCSB_ENGINES="$<JOIN:$<TARGET_PROPERTY:pmtree-ycsb,BENCH_ENGINES>,$<COMMA>>"
    ROCKSDB_LIBRARY="$<TARGET_PROPERTY:pmtree-ycsb,BENCH_ROCKSDB_LIBRARY>"
    NM_PROGRAM="${CMAKE_NM}"
    PIBENCH_LIBRARY="$<TARGET_FILE:pmtree_pibench>"
  )
  # These verify their own results, and exit with a failure otherwise.
  add_test(NAME rtree_bench_runs
           COMMAND pmtree-rtree-bench --boxes 2000 --rounds 1 --query-hits 10000 --synced-inserts 10)
  add_test(NAME disk_bench_runs
           COMMAND pmtree-disk --phase recovery,warm,cold,stalls,small,cliffs,memory --records 300 --seconds 0.01)
  add_test(NAME transfer_bench_runs COMMAND pmtree-transactions transfers --records 500 --seconds 0.02 --threads 3 --hot 2)
  add_test(NAME snapshot_bench_runs COMMAND pmtree-transactions snapshots --records 500)
  add_test(NAME verification_bench_runs COMMAND pmtree-readers verification --records 500)
  add_test(NAME reader_bench_runs COMMAND pmtree-readers processes --records 500)
  if(TARGET sharing_tally)
    add_executable(sharing_test sharing_test.cpp)
    target_link_libraries(sharing_test PRIVATE sharing_tally Threads::Threads)
    pmtree_warnings(sharing_test)
    add_test(NAME sharing_test COMMAND sharing_test)
  endif()
  if(TARGET pmtree-micro)
    add_test(NAME micro_bench_runs COMMAND pmtree-micro --scale=0.001)
  endif()
  find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
  get_target_property(engines pmtree-ycsb BENCH_ENGINES)
  if(Python3_FOUND AND "lmdb" IN_LIST engines AND "rocksdb" IN_LIST engines)
    add_test(NAME bench_report_test COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/report_test.py)
    set_tests_properties(bench_report_test PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench;PMTREE_BIN_DIR=$<TARGET_FILE_DIR:pmtree-ycsb>"
    )
  endif()
  pmtree_add_fuzzer(ycsb_input_fuzzer SOURCES input_fuzzer.cpp LIBRARIES ycsb_harness CORPUS corpus)
else()
  # The parsers need none of the benchmark's engines.
  pmtree_require(fmt libfmt-dev PMTREE_FUZZ)
  set(ycsb ${PROJECT_SOURCE_DIR}/bench/ycsb)
  file(GLOB parsers CONFIGURE_DEPENDS ${ycsb}/input/*.cpp)
  pmtree_add_fuzzer(ycsb_input_fuzzer SOURCES input_fuzzer.cpp ${parsers} LIBRARIES fmt::fmt CORPUS corpus)
  target_include_directories(ycsb_input_fuzzer PRIVATE ${ycsb})
endif()
