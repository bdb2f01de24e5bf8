#pragma once

#include <pmtree/index.hpp>
#include <string>

namespace disk {

using Index = pmtree::Index<std::string, std::string>;

inline Index open_index(const std::filesystem::path& dir) {
  return Index::open(dir, {.durability = pmtree::Durability::deferred});
}

}  // namespace disk
