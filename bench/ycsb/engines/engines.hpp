#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engines/store.hpp"

namespace ycsb {

struct Engine {
  std::string_view name;
  std::string setup;         ///< For the report: what the engine does in the chosen mode.
  std::string build = {};    ///< The library's version and kind of build, where those decide the figures.
  std::string warning = {};  ///< Why figures against this engine mislead, if they do.
  bool persistent = true;
  std::size_t max_key_bytes = kMaxKeyBytes;
  std::unique_ptr<Store> (*open)(const StoreConfig&, const Plan&) = nullptr;
};

// Each peer is defined only if the build found its library.
Engine pmtree_engine(const StoreConfig& config);
Engine lmdb_engine(const StoreConfig& config);
Engine rocksdb_engine(const StoreConfig& config);
Engine absl_engine(const StoreConfig& config);

/// What a requested durability comes to in some folder.
struct Medium {
  pmtree::Durability durability = pmtree::Durability::process;
  bool emulated = false;  ///< The mode is for persistent memory, and the folder is not on any.
};

/// Asks pmtree, by making a store in `new_dir`.
Medium probe_medium(const std::filesystem::path& new_dir, pmtree::Durability requested);

}  // namespace ycsb
