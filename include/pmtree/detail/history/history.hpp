// What snapshots and transactions need of the past: the old values of the keys that were written since they began.
// It lies in DRAM only. The trees and the files hold just the present, so no reader keeps a block from being reused.
//
// While any snapshot lives, and for a little while after, writers *record*: each saves an UndoRecord for every key
// before it changes it (recorder.hpp), or the drainer does for a buffered write (buffer/late_recorder.hpp). A reader at
// a snapshot reads the live index first, and then looks for a record that is newer than the snapshot. If it saw a later
// write, that write's record was stamped before.
//
// Writers also *sweep* out the records that no snapshot needs, a little every few writes. A *round* of sweeping visits
// every record, and learns what each snapshot costs. If that is too much, the oldest expire.
//
// A snapshot that outlives many writes to an index may get a copy of it, and then needs no records (copies.hpp).
//
// Locks are taken in this order: the write gate, keys, `stopping_`, the backlog's, `sweeping_`, a tree's or the
// copies', and then `listing_` or the snapshot list's.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pmtree/detail/concurrency/epochs.hpp"
#include "pmtree/detail/history/backlog.hpp"
#include "pmtree/detail/history/change_filter.hpp"
#include "pmtree/detail/history/copies.hpp"
#include "pmtree/detail/history/snapshot_list.hpp"
#include "pmtree/detail/history/undo_tree.hpp"
#include "pmtree/detail/platform/process_stamp.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

/// Where a writer's search for a key has ended, in the index and in its undo tree. Its next steps start from there.
struct Trail {
  KeptHint index;
  UndoTree::Hint undo = {};  ///< Of the same epoch.
};

/// Snapshots share it with the store, and may outlive that. Only `is_open` and `release` may then be called.
class History {
 public:
  History(Storage& storage, std::uint64_t budget)
      : epochs_(storage.epochs()),
        budget_(budget),
        heap_(budget),
        copies_(snapshots_, storage.epochs(), storage.environment(), budget),
        backlog_(*this, storage.participants(), storage.environment(), budget) {}

  /// Frees every record. No reader or writer is running.
  void close() noexcept;
  [[nodiscard]] bool is_open() const noexcept { return open_.load(std::memory_order_relaxed) && !stamp_.inherited(); }

  [[nodiscard]] Epochs& epochs() const noexcept { return epochs_; }
  [[nodiscard]] Clock& clock() noexcept { return clock_; }
  [[nodiscard]] ChangeFilter& filter() noexcept { return filter_; }
  [[nodiscard]] SlabHeap& heap() noexcept { return heap_; }
  [[nodiscard]] Backlog& backlog() noexcept { return backlog_; }
  [[nodiscard]] Copies& copies() noexcept { return copies_; }
  [[nodiscard]] std::uint64_t budget() const noexcept { return budget_; }
  [[nodiscard]] SnapshotList& snapshots() noexcept { return snapshots_; }
  [[nodiscard]] std::uint64_t record_bytes() const noexcept { return used_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t used_bytes() const noexcept { return record_bytes() + copies_.bytes(); }

  /// Ends a snapshot. The last one to end frees what is left, if that is much.
  void release(ListedSnapshot& snapshot) noexcept;
  /// Sweeps all of one tree. The caller is not pinned.
  void sweep(UndoTree& tree);

  /// While one exists no snapshot expires, whatever that costs. It is made while writers are paused.
  class Unlimited {
   public:
    explicit Unlimited(History& history) noexcept : history_(history) { ++history.unlimited_; }
    Unlimited(const Unlimited&) = delete;
    Unlimited& operator=(const Unlimited&) = delete;
    ~Unlimited();

   private:
    History& history_;
  };

  /// For the drainer, which records outside the write gate. It holds nothing if recording has stopped.
  [[nodiscard]] std::unique_lock<std::mutex> keep_recording();

  // For writers, which are not pinned.

  /// Makes the record its key's newest, once no other writer holds that key. Unless this throws, the tree then owns it.
  /// The caller counts its bytes.
  UndoTree::Push push(const std::shared_ptr<UndoTree>& tree, UndoRecord& record, Participant& self, const Trail& trail);
  /// Whether the budget is nearly used up.
  [[nodiscard]] bool is_pressed() const noexcept { return used_bytes() > ample_bytes() && unlimited_ == 0; }
  /// Whether so many more bytes fit the budget, if need be after sweeping and expiring. Only the snapshots
  /// before `stamp` need them.
  [[nodiscard]] bool make_room(std::uint64_t bytes, Time stamp = UINT64_MAX) {
    return (used_bytes() + bytes <= budget_ && !heap_.is_overgrown()) || unlimited_ != 0 || free_up(bytes, stamp);
  }
  /// Counts a write's records, before they are let go.
  void count(std::uint64_t bytes) noexcept {
    if (used_.fetch_add(bytes) + bytes > kSmallBytes && !has_grown_) has_grown_ = true;
  }
  /// A writer tidies once for so many bytes, since that reads a line which every new snapshot writes.
  [[nodiscard]] std::uint64_t portion_bytes() const noexcept { return std::min<std::uint64_t>(budget_ / 4096, 4096); }
  /// Does the sweeping that writes of so many bytes owe, and returns whether it is time to stop recording.
  [[nodiscard]] bool tidy(std::uint64_t bytes) noexcept;
  /// Whether writes that make no garbage themselves can skip that, since no snapshot's end has made any either.
  [[nodiscard]] bool is_tidy() const noexcept {
    return snapshots_.size() != 0 && swept_endings_ == snapshots_.endings() && !is_pressed();
  }
  /// Writers are paused, and every write after `latest` will be added to the filter again.
  void restart_filter(Time latest) noexcept;
  /// Stops recording and frees every record, unless a snapshot is alive. Writers are paused.
  void stop_recording() noexcept;

 private:
  /// A history of this size is not worth a round: each leaf is swept anyway when it fills.
  static constexpr std::uint64_t kSmallBytes = 256 << 10;

  struct Round {
    std::uint64_t endings;  // The snapshot list's, before the horizon.
    std::shared_ptr<const Horizon> horizon;
    std::vector<std::uint64_t> needed;             // As in a Sweep. It is empty in a round that expires nobody.
    std::vector<std::shared_ptr<UndoTree>> trees;  // Those that are left, the present one last.
    std::string key;
  };
  struct Retired {
    UndoTree::Garbage garbage;
    Epoch epoch = 0;
  };

  [[nodiscard]] std::uint64_t ample_bytes() const noexcept { return budget_ / 8 * 7; }
  /// Returns whether there was any snapshot that old.
  bool expire_up_to(Time time) noexcept;
  [[nodiscard]] bool free_up(std::uint64_t bytes, Time stamp);
  /// Runs `change(sweep)`, and then does the accounts and retires the garbage. Returns the bytes that it examined.
  template <class F>
  std::size_t sweeping(const Horizon& horizon, std::span<std::uint64_t> needed, const F& change);

  // The caller holds `sweeping_` for these.

  void start_round(bool may_expire);
  /// Sweeps the round's next leaf, and returns the bytes that it examined.
  std::size_t step();
  /// Expires the oldest snapshots until the rest leave ample room for so many more bytes, as in `make_room`. Returns
  /// whether any did.
  bool end_round(std::uint64_t bytes, Time stamp);
  void sweep_all() noexcept;

  /// Frees the garbage that no reader can be in.
  void reclaim() noexcept;

  Epochs& epochs_;
  const std::uint64_t budget_;
  SlabHeap heap_;
  const ProcessStamp stamp_;
  std::atomic<bool> open_ = true;
  std::atomic<unsigned> unlimited_ = 0;
  // A write has left `used_` large. A release asks this first, since writers change that line all the time.
  std::atomic<bool> has_grown_ = false;
  ChangeFilter filter_;
  Clock clock_;
  SnapshotList snapshots_{clock_};
  Copies copies_;

  alignas(kLineBytes) std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint64_t> swept_endings_ = 0;  // The last whole round's.
  std::atomic<std::int64_t> owed_ = 0;            // Bytes that writers have yet to sweep.

  alignas(kLineBytes) std::mutex stopping_;
  std::mutex sweeping_;
  std::optional<Round> round_;
  // What was left when all was last swept, or less if a round has left less. It keeps releases from sweeping in vain.
  std::atomic<std::uint64_t> unfreeable_ = 0;

  std::mutex listing_;
  std::list<std::shared_ptr<UndoTree>> trees_;  // Those that have nodes. One may be here twice.
  std::list<Retired> retired_;
  std::uint64_t retired_bytes_ = 0;  // Since the last attempt to free them.

  Backlog backlog_;  // Last, since its thread uses the rest.
};

}  // namespace pmtree::detail
