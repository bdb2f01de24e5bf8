cmake_minimum_required(VERSION 3.22)
project(pmtree
  VERSION 1.1.0
  DESCRIPTION "A crash-safe ordered index for persistent memory and disks"
  LANGUAGES CXX
)

option(PMTREE_BUILD_TOOL "Build the pmtree command-line tool" ${PROJECT_IS_TOP_LEVEL})
option(PMTREE_BUILD_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(PMTREE_BUILD_LEVELDB "Build the replacement for libleveldb" OFF)
option(PMTREE_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(PMTREE_INSTALL_SHARED "Install the shared library beside the static one" ${PROJECT_IS_TOP_LEVEL})
option(PMTREE_WERROR "Treat warnings in pmtree's own code as errors" OFF)

list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
set(CMAKE_CXX_EXTENSIONS OFF)
include(PmtreeHelpers)
include(PmtreeOptimization)
if(PROJECT_IS_TOP_LEVEL)
  include(PmtreeDevelopment)
else()
  # For this folder's targets only, and first, so that the host's own options win.
  pmtree_default_optimization(optimization)
  get_directory_property(host_options COMPILE_OPTIONS)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${optimization};${host_options}")
endif()
if(PMTREE_INSTALL)
  include(GNUInstallDirs)
endif()

find_package(Threads REQUIRED)
find_package(PMDK REQUIRED)
find_package(NUMA REQUIRED)
find_package(XXHashHeader REQUIRED)

add_subdirectory(src)
include(PmtreeAbi)
if(PMTREE_INSTALL)
  include(PmtreeInstall)
endif()
if(PMTREE_BUILD_TOOL OR PMTREE_FUZZ)
  add_subdirectory(src/cli)
endif()
if(PMTREE_BUILD_LEVELDB)
  add_subdirectory(src/leveldb)
endif()
if(PMTREE_BUILD_BENCH)
  add_subdirectory(bench)
endif()

# A host project's BUILD_TESTING is about its own tests.
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_language(C)
  enable_testing()
  add_subdirectory(tests)
endif()
