cmake_minimum_required(VERSION 3.22)
project(pmtree VERSION 1.0.0 LANGUAGES C CXX)

include(GNUInstallDirs)
find_package(Threads REQUIRED)

# For the project's own targets; consumers never inherit these flags.
function(pmtree_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)
endfunction()

add_subdirectory(src)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
