// Copies of whole indexes, for snapshots that outlive many writes. A read of a copy is as fast as a live one however
// much has changed, and a snapshot that has one needs none of that index's undo records.
//
// Snapshots get their copies of an index oldest first, so one time divides those that have one from the rest. That
// time moves on before any record is swept out or left unsaved because of it. So a reader that has used the live
// index and the history asks afterwards whether its snapshot has a copy by now, and if so reads that instead.
//
// This file decides when a copy is due, and keeps those that exist. engine/copier.hpp makes them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "pmtree/detail/concurrency/epochs.hpp"
#include "pmtree/detail/history/clock.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

struct Horizon;
class SnapshotList;

/// An IndexCopy of either layout.
class AnyIndexCopy {
 public:
  AnyIndexCopy(const AnyIndexCopy&) = delete;
  AnyIndexCopy& operator=(const AnyIndexCopy&) = delete;
  virtual ~AnyIndexCopy() = default;

  [[nodiscard]] Time time() const noexcept { return time_; }
  /// What it takes once it is finished.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

 protected:
  explicit AnyIndexCopy(Time time) noexcept : time_(time) {}

  std::uint64_t bytes_ = 0;

 private:
  const Time time_;
};

/// One ordered index's copies.
class CopyList {
 public:
  /// Every snapshot that is alive and older than this has a copy. No transaction is that old.
  [[nodiscard]] const std::atomic<Time>& copied_before() const noexcept { return copied_before_; }

  /// Null if the snapshots of that time have ended or expired. It lasts while the caller stays pinned.
  [[nodiscard]] const AnyIndexCopy* find(Time time) const noexcept {
    for (const Slot& slot : slots_) {
      const AnyIndexCopy* const copy = slot.load(std::memory_order_acquire);
      if (copy != nullptr && copy->time() == time) return copy;
    }
    return nullptr;
  }

  [[nodiscard]] bool is_due() const noexcept { return is_due_.load(); }

 private:
  friend class Copies;
  using Slot = std::atomic<const AnyIndexCopy*>;

  /// The first that holds `copy`, which may be null, or null if none does.
  [[nodiscard]] Slot* slot_of(const AnyIndexCopy* copy) noexcept;
  void turn_to(Time next) noexcept;

  std::atomic<Time> copied_before_ = 0;
  std::array<Slot, 8> slots_ = {};
  std::atomic<bool> is_due_ = false;  // For a visit by the copier.

  // The mutex of Copies guards the rest. The counts are rough.
  alignas(kLineBytes) Time next_ = 0;  // Of the oldest snapshot that has no copy.
  std::uint64_t changed_keys_ = 0;     // Since that became the oldest.
  std::uint64_t wanted_keys_ = 0;      // At which its copy is due.
  bool is_begun_ = false;              // Its copy has been begun, and not published.
  std::uint64_t patience_ = 0;         // What `wanted_keys_` starts from.
  std::uint64_t endings_ = 0;          // The snapshot list's.
  unsigned idle_sweeps_ = 0;           // Since that changed. No snapshot needed any record.
  bool is_dropped_ = false;
};

/// A store's copies. Any thread may call it.
class Copies {
 public:
  Copies(SnapshotList& snapshots, Epochs& epochs, const Environment& environment, std::uint64_t history_budget);

  /// `wake` is called whenever there is work for the copier. Nothing else has used this yet.
  void start(std::function<void()> wake) noexcept { wake_ = std::move(wake); }
  /// Frees every copy. No reader or writer is running, nor the copier.
  void close() noexcept;

  /// With the one that is being made, and without those that only wait to be freed.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_.load(std::memory_order_relaxed); }
  /// A writer is short of room. Returns the bytes that are left once the copy under way has been given up.
  [[nodiscard]] std::uint64_t give_way() noexcept;
  /// Adds each copy's bytes to its snapshot's place in `needed`.
  void add_needs(const Horizon& horizon, std::span<std::uint64_t> needed);

  /// A writer has swept a crowded leaf of the index's undo tree, and then found room for `new_keys` by splitting it.
  void note_sweep(CopyList& list, const Horizon& horizon, unsigned new_keys) noexcept;
  /// So many lookups as of `logged` have passed over a buffered write, each of which counts as a changed key. The log
  /// has reached `completed`.
  void note_detours(CopyList& list, std::uint64_t logged, std::uint64_t completed, unsigned count) noexcept;
  /// Snapshots have ended or expired, of which the oldest had this time.
  void note_ending(Time time) noexcept {
    if (time < copied_before_.load()) [[unlikely]] {
      retire_unused();
    }
  }
  void note_drop(CopyList& list) noexcept;

  // For the copier.

  struct Order {
    Time time;
    std::uint64_t most_bytes;
  };
  /// The copy that the changes to the index have paid for, if any. The list is then no longer due.
  [[nodiscard]] std::optional<Order> take_order(CopyList& list) noexcept;
  /// The copy has been given up, though its snapshot lives. None is due until the changes have paid for so many bytes.
  void put_off(CopyList& list, std::uint64_t bytes) noexcept;
  /// The copy under way takes so many bytes by now, or 0 if it has been given up. Returns whether it may go on.
  bool set_unfinished(std::uint64_t bytes) noexcept;
  /// It is the one under way, for the time in the last order.
  void publish(std::shared_ptr<CopyList> list, std::unique_ptr<const AnyIndexCopy> copy);
  /// Frees the copies whose snapshots have gone. The caller is not pinned.
  void free_retired() noexcept;

 private:
  struct Entry {
    std::shared_ptr<CopyList> list;
    std::unique_ptr<const AnyIndexCopy> copy;
  };

  void retire_unused() noexcept;

  SnapshotList& snapshots_;
  Epochs& epochs_;
  const std::uint64_t least_keys_;
  const std::uint64_t budget_;
  std::function<void()> wake_;
  std::atomic<Time> copied_before_ = 0;  // The latest of any list's.
  std::atomic<std::uint64_t> bytes_ = 0;
  std::atomic<bool> has_retired_ = false;

  alignas(kLineBytes) std::mutex mutex_;
  std::uint64_t unfinished_bytes_ = 0;
  bool must_give_way_ = false;
  std::list<Entry> entries_;
  std::list<Entry> retired_;  // Readers may still be in them.
};

}  // namespace pmtree::detail
