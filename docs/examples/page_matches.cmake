# cmake -DPAGE=file.md -DPROGRAM=file.cpp -P page_matches.cmake
# Fails unless every C or C++ block on the page is also in the program, spacing aside.
file(READ ${PAGE} page)
file(READ ${PROGRAM} program)
string(REGEX REPLACE "[ \n]+" " " page "${page}")
string(REGEX REPLACE "[ \n]+" " " program "${program}")

if(NOT page MATCHES "```cp* ")
  message(FATAL_ERROR "${PAGE} has no C or C++ block.")
endif()
while(page MATCHES "```cp* ([^`]*) ```(.*)")
  set(page "${CMAKE_MATCH_2}")
  string(FIND "${program}" "${CMAKE_MATCH_1}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "This is in ${PAGE} and not in ${PROGRAM}: ${CMAKE_MATCH_1}")
  endif()
endwhile()
