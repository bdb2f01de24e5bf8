add_library(sharing_tally STATIC hooks.cpp tally.cpp)
target_compile_features(sharing_tally PUBLIC cxx_std_20)
target_include_directories(sharing_tally PUBLIC .)
foreach(call lock trylock unlock)
  target_link_options(sharing_tally PUBLIC LINKER:--wrap=pthread_mutex_${call})
endforeach()
# Without the macro, pmtree compiles as it does for its users.
target_compile_options(sharing_tally INTERFACE
  -fsanitize=thread -U__SANITIZE_THREAD__ --param=tsan-instrument-func-entry-exit=0 -g1
  -Wno-tsan
  -Wno-unknown-warning-option -Wno-unused-command-line-argument  # clang-tidy does not know those of GCC.
)
pmtree_warnings(sharing_tally)

# It takes a build of the library to itself, and so is made only on request.
pmtree_add_copy(pmtree_counted)
target_link_libraries(pmtree_counted PUBLIC sharing_tally)

add_executable(pmtree-sharing EXCLUDE_FROM_ALL main.cpp)
set_target_properties(pmtree-sharing PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(pmtree-sharing PRIVATE ..)
target_link_libraries(pmtree-sharing PRIVATE pmtree_counted CLI11::CLI11 nlohmann_json::nlohmann_json)
pmtree_warnings(pmtree-sharing)
