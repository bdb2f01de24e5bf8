# Sets `result` to the option that optimizes pmtree in a host that has chosen neither a build type nor a level of its
# own. CMake would pass none there, and pmtree relies on inlining.
function(pmtree_default_optimization result)
  set(${result} "" PARENT_SCOPE)
  if(NOT CMAKE_CXX_FLAGS MATCHES "(^|[ \t])-O")
    set(${result} "$<$<CONFIG:>:-O3>" PARENT_SCOPE)
  endif()
endfunction()
