# A stranger's project in C alone, which the shared library spares the C++ runtime.
cmake_minimum_required(VERSION 3.22)
project(c_consumer LANGUAGES C)

find_package(pmtree CONFIG REQUIRED)
add_executable(use_c ../consumer/use_c.c)
target_link_libraries(use_c PRIVATE pmtree::shared)
