#pragma once

#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "records.hpp"

namespace disk {

inline constexpr std::size_t kAllSteps = std::numeric_limits<std::size_t>::max();

enum class Order { random, ascending };

/// An open store that need not sync before `sync_and_close`. Destroying it closes it too.
/// Any thread may call `put`; the rest is for one thread at a time.
class Store {
 public:
  virtual ~Store() = default;

  virtual void put(std::string_view key, std::string_view value) = 0;
  /// One atomic batch. `ascending` promises that each key is greater than all before it and all in the store.
  virtual void put_batch(Keys keys, const Values& values, Order order) = 0;

  /// Every engine copies the value into a new string, since pmtree does.
  virtual std::optional<std::string> get(std::string_view key) = 0;
  /// Seeks a cursor to `from`, and shows `checker` that record and the next `steps`.
  virtual void scan(std::string_view from, std::size_t steps, Checker& checker) = 0;

  /// Waits for the background work that opening began.
  virtual void settle() {}
  virtual void sync_and_close() = 0;
};

enum class Access { warm, cold_random, cold_scan };

/// What an engine's user would know when opening a store, and tune for.
struct Expectation {
  std::uint64_t data_bytes = 0;
  Access access = Access::warm;
};

struct Engine {
  std::string_view name;
  std::string build = {};    ///< The library's version and kind of build, where those decide the figures.
  std::string warning = {};  ///< Why figures against this engine mislead, if they do.
  /// `dir` exists. If it is empty, this creates a store.
  std::unique_ptr<Store> (*open)(const std::filesystem::path& dir, const Expectation&) = nullptr;
};

// Each peer is defined only if the build found its library.
Engine pmtree_engine();
Engine lmdb_engine();
Engine rocksdb_engine();

}  // namespace disk
