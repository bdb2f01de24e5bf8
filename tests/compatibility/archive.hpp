// An archive holds the folder `store`, and the file `records`, which lists what was written to that store.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "damage/specimens.hpp"

namespace pmtree::testing {

/// Each key and each value follows a line with its length.
[[nodiscard]] inline std::string listing_of(const Records& records) {
  std::string text;
  for (const auto& [key, value] : records) {
    for (const std::string* field : {&key, &value})
      text.append(std::to_string(field->size())).append("\n").append(*field);
  }
  return text;
}

/// Runs CMake's own tar in `dir`, and says whether it succeeded.
[[nodiscard]] inline bool run_tar(const std::filesystem::path& dir, const std::string& arguments) {
  return std::system(("cd '" + dir.string() + "' && '" PMTREE_CMAKE "' -E tar " + arguments).c_str()) == 0;
}

}  // namespace pmtree::testing
