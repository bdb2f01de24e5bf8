#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace pmtree {

/// What a write that has returned survives. Every mode survives a crash of the process.
/// The mode is chosen at each open and is not part of the store.
enum class Durability {
  automatic,  ///< On DAX `eadr` if the platform reports it, else `adr`. On tmpfs `process`. Elsewhere `sync`.
  adr,        ///< Flushes cache lines and fences. Survives power loss. Needs DAX.
  eadr,       ///< Orders its stores. Survives power loss where the caches are persistent. Needs DAX.
  sync,       ///< Syncs files, once for all waiting writers. Survives power loss.
  deferred,   ///< Power loss keeps a prefix of the writes, at least up to the last `sync()`.
  process,    ///< Orders its stores. Power loss while the store is open loses it, and the next open says so.
};

/// The enumerator's name, such as "eadr".
[[nodiscard]] std::string_view to_string(Durability durability) noexcept;

/// The mode with this name, if there is one.
[[nodiscard]] std::optional<Durability> parse_durability(std::string_view name) noexcept;

struct Options {
  Durability durability = Durability::automatic;

  /// Allows `adr` and `eadr` on files that are not DAX, as does PMEM_IS_PMEM_FORCE=1 in the environment.
  /// The real instructions run, but the promise is that of `process`.
  bool emulate_pmem = false;

  bool create_if_missing = true;

  /// A cap on the total size of the store's files; 0 is none. A store needs at least 8 MiB.
  std::uint64_t max_bytes = 0;

  /// Whether writes go through a log and DRAM buffers. Unset: on for `sync` and `deferred`, otherwise off.
  std::optional<bool> write_buffer = {};

  /// One folder for each NUMA node, on that node's persistent memory. Empty: every pool lies in the store's folder.
  /// The store records no path, so pass the same folders at every open. On DAX their order does not matter.
  std::vector<std::filesystem::path> numa_dirs = {};

  /// The write buffer's DRAM, and the size of its log file: 64 KiB to 4 GiB. Under `max_bytes` the log takes at most an
  /// eighth of the cap.
  std::uint64_t write_buffer_bytes = std::uint64_t{128} << 20;

  /// How long `deferred` lets a write wait for a sync in the background: 1 ms to 24 hours. Power loss may take it until
  /// then.
  std::chrono::milliseconds sync_interval = std::chrono::seconds(1);

  /// Changes nothing in the folder, and needs no permission to. Any number of processes may open a store so, before,
  /// beside and after its one writer. Each call sees every write that had returned, and a write throws `read_only`.
  bool read_only = false;

  /// DRAM for the old values that snapshots and transactions still need. Past it the oldest of those expire. From
  /// 64 MiB on, a quarter of it, up to 256 MiB, may hold whole copies of indexes for snapshots that outlive many
  /// writes.
  std::uint64_t history_bytes = std::uint64_t{1} << 30;
};

}  // namespace pmtree
