pmtree_require(fmt libfmt-dev PMTREE_BUILD_BENCH)
pmtree_require(CLI11 libcli11-dev PMTREE_BUILD_BENCH)
pmtree_require(nlohmann_json nlohmann-json3-dev PMTREE_BUILD_BENCH)

include(peers/peers.cmake)

add_subdirectory(disk)
add_subdirectory(micro)
add_subdirectory(readers)
add_subdirectory(release)
add_subdirectory(rtree)
add_subdirectory(transactions)
add_subdirectory(ycsb)
add_subdirectory(pibench)
