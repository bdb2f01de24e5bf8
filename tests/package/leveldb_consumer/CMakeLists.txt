# A stranger's project that speaks LevelDB's C interface.
cmake_minimum_required(VERSION 3.22)
project(leveldb_consumer LANGUAGES C CXX)

find_package(pmtree CONFIG REQUIRED)
add_executable(use_leveldb use_leveldb.c)
target_link_libraries(use_leveldb PRIVATE pmtree::leveldb)
