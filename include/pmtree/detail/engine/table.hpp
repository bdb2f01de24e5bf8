#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "pmtree/detail/platform/process_stamp.hpp"
#include "pmtree/detail/storage/tree_base.hpp"

namespace pmtree::detail {

class Audit;
class CopyList;
class IndexBuffer;
class SnapshotState;
class StoreEngine;

/// Whether a table is open. One word tells both a close and a fork, since every lookup asks.
class Openness {
 public:
  constexpr explicit Openness(std::uint32_t depth = kClosed) noexcept : open_at_depth_(depth) {}

  /// To a child of `fork` it is closed.
  [[nodiscard, gnu::always_inline]] bool is_open() const noexcept {
    return open_at_depth_.load(std::memory_order_relaxed) == fork_depth.load(std::memory_order_relaxed);
  }

 protected:
  void mark_closed() noexcept { open_at_depth_ = kClosed; }

 private:
  static constexpr std::uint32_t kClosed = UINT32_MAX;

  std::atomic<std::uint32_t> open_at_depth_;
};

/// An open index or R-tree, which its store and all handles to it share. Handles may keep it after the store has closed
/// or dropped it. Only `is_open` may then be called, and the destructor touches nothing but its own memory.
class Table : public Openness {
 public:
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  virtual ~Table() = default;

  [[nodiscard]] StoreEngine& store() const noexcept { return store_; }
  [[nodiscard]] virtual TreeBase& base() noexcept = 0;
  /// Its part of the write buffer, or null.
  [[nodiscard]] virtual IndexBuffer* own_buffer() const noexcept { return nullptr; }
  /// Those that snapshots have of it. Null for an R-tree.
  [[nodiscard]] virtual CopyList* copies() const noexcept { return nullptr; }
  /// Whether its writers need save no old values, even beside a snapshot. It changes only while they are paused.
  [[nodiscard, gnu::always_inline]] bool is_exempt() const noexcept {
    return is_exempt_.load(std::memory_order_relaxed);
  }

  /// Counts the entries, if a crash has lost their number.
  [[nodiscard]] std::uint64_t size();

  // These concern the whole store, but for the entries in `stats`.
  [[nodiscard]] Durability durability() const noexcept;
  void sync();
  void backup(const std::filesystem::path& new_dir);
  [[nodiscard]] Stats stats();
  [[nodiscard]] CheckReport check();

 protected:
  explicit Table(StoreEngine& store) noexcept : Openness(fork_depth.load()), store_(store) {}

  /// Whether a write may go straight to the tree. The caller is inside the write gate.
  [[nodiscard, gnu::always_inline]] bool is_undisturbed() const noexcept { return disturbances_ == 0; }

  /// The number of entries, given that the tree knows its own.
  [[nodiscard]] virtual std::uint64_t known_size();

  /// While one exists, other threads' writes to the table wait, and so do drops and backups.
  class LoadLock;

 private:
  friend StoreEngine;
  friend class Copier;
  friend class ReadOnlyStore;
  friend class WritePath;

  /// As `size`, but nothing if it would have to count a table that has been dropped.
  [[nodiscard]] std::optional<std::uint64_t> try_size();

  [[nodiscard]] virtual unsigned slots_per_node() const noexcept = 0;

  /// In a store that is only read.
  [[nodiscard]] virtual std::uint64_t count_followed() = 0;

  // Writers are paused for these. `count_entries` and `audit` concern the tree alone, and nothing drains into it.
  [[nodiscard]] virtual std::uint64_t count_entries() = 0;
  virtual void audit(Audit& audit) = 0;
  /// The table has been dropped.
  virtual void leave_store() noexcept {}
  /// Recording starts. If its buffered writers record for themselves, those that wait for a sync have failed to.
  virtual void record_unsynced_writes() {}
  /// The log of an earlier run has been loaded, and has writes to it.
  virtual void take_in_log() {}

  /// `copy` is an empty table of the same types.
  virtual void copy_to(Table& copy, const std::shared_ptr<SnapshotState>& snapshot) = 0;

  // These two change only while writers are paused.
  unsigned disturbances_ = 0;  // A drop and a bulk load count one each.
  bool is_loading_ = false;
  std::atomic<bool> is_exempt_ = false;
  std::mutex loading_;
  StoreEngine& store_;
};

}  // namespace pmtree::detail
