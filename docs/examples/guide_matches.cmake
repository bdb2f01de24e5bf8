# cmake -P guide_matches.cmake
# Fails unless every C++ block in the guide is also in guide.cpp, spacing aside.
file(READ ${CMAKE_CURRENT_LIST_DIR}/../guide.md page)
file(READ ${CMAKE_CURRENT_LIST_DIR}/guide.cpp program)
string(REGEX REPLACE "[ \n]+" " " page "${page}")
string(REGEX REPLACE "[ \n]+" " " program "${program}")

if(NOT page MATCHES "```cpp")
  message(FATAL_ERROR "The guide has no C++ block.")
endif()
while(page MATCHES "```cpp ([^`]*) ```(.*)")
  set(page "${CMAKE_MATCH_2}")
  string(FIND "${program}" "${CMAKE_MATCH_1}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "This is in the guide and not in guide.cpp: ${CMAKE_MATCH_1}")
  endif()
endwhile()
