// The per-thread logs of structural changes that the search layer has yet to learn.
//
// Entries are numbered from one counter while their nodes are locked, so the numbers order any two changes to the same
// node, and only a contiguous run is ever replayed. A crash leaves gaps, of changes that never committed and that
// nothing later can depend on; recovery closes them up.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "pmtree/detail/concurrency/lanes.hpp"
#include "pmtree/detail/smo/tree_root.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"

namespace pmtree::detail {

class SmoLog {
 public:
  /// Finds the entries that are pending.
  explicit SmoLog(Storage& storage);

  /// One thread's hold on a lane, for one atomic update.
  class Writer {
   public:
    explicit Writer(SmoLog& log) : log_(log), claim_(log.lanes_) {}

    /// Whether changes to this many nodes can be logged without waiting.
    [[nodiscard]] bool has_room(std::size_t nodes) const noexcept;

    /// Adds the entries to the atomic update, and prepares it. They need room. Throws `too_large` if they exceed the
    /// lane.
    void record(AtomicUpdate& update, std::span<const Ref> nodes);
    /// Hands them to the updater, once the atomic update has finished.
    void publish() noexcept;

   private:
    [[nodiscard]] SmoEntry& entry(std::size_t ahead) const noexcept;

    SmoLog& log_;
    Lanes<kSmoLanes>::Claim claim_;
    std::size_t recorded_ = 0;
    std::uint64_t first_ = 0;  // The number of the first one.
  };

  // For the thread that leads the replay.

  /// The entry that is `ahead` places after the last one replayed, or null if it has not been published.
  [[nodiscard]] const SmoEntry* pending(std::size_t ahead) const noexcept;
  /// Frees the places of the first `count` pending entries, which `TreeRoot::replayed` now durably covers.
  void consume(std::size_t count) noexcept;
  /// Throws `corrupt` if the entry's list is damaged.
  [[nodiscard]] std::span<const Ref> nodes_of(const SmoEntry& entry) const;

  /// How many places have ever been consumed, give or take a constant, and how many entries are still to come.
  [[nodiscard]] std::uint64_t head() const noexcept { return head_.load(); }
  [[nodiscard]] std::uint64_t lag() const noexcept;
  /// The entries that the root shows as pending, in no order.
  [[nodiscard]] std::vector<const SmoEntry*> unreplayed() const;
  /// What `head` will be once every entry that has been numbered is replayed.
  [[nodiscard]] std::uint64_t tail() const noexcept { return next_sequence_.load(); }

 private:
  static constexpr std::size_t kCapacity = kSmoLanes * kSmoLaneEntries;

  Storage& storage_;
  TreeRoot& root_;
  Lanes<kSmoLanes> lanes_;
  std::array<std::size_t, kSmoLanes> cursors_ = {};
  alignas(kLineBytes) std::atomic<std::uint64_t> next_sequence_;
  alignas(kLineBytes) std::atomic<std::uint64_t> replayed_;
  std::atomic<std::uint64_t> head_;  // The queue's first place; an entry's place is its number, once gaps are closed.
  std::array<std::atomic<const SmoEntry*>, kCapacity> queue_{};
};

}  // namespace pmtree::detail
