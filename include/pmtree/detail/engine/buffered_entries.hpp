// An R-tree's buffered writes, by place. The memtable has them by key, which would make a query's search slow.
//
// A write is *added* before it is logged, and gets its number at its commit point. Once readers may see it, it is
// *settled* into a tree in DRAM. The trees come in generations, of which each goes once all its writes are drained.
// Until then its drained writes stay right, since every later write to their entries comes here too.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/spatial/draft.hpp"
#include "pmtree/detail/spatial/recounts.hpp"

namespace pmtree::detail {

class WriteBuffer;

class BufferedEntries {
 public:
  BufferedEntries(const spatial::Space& space, const WriteBuffer& buffer) : space_(space), buffer_(buffer) {}

  // For the holder of the R-tree's lock. It adds, then stamps unless the write is given up, and then finishes.

  struct Write {
    std::string_view key;
    std::uint64_t copies;
    bool is_first;  ///< Neither the tree nor a memtable has had the entry.
  };
  void add(const Write& write);
  /// `is_logged`: or else they go straight to the tree, and have the number of the last that was.
  void stamp(Sequence sequence, bool is_logged) noexcept;
  void unstamp() noexcept { stamp(kUnstamped, true); }
  /// Keeps readers out, as a write that goes straight to the tree must from its commit point until its stamp.
  [[nodiscard]] std::unique_lock<std::shared_mutex> lock_to_write();
  void finish(bool is_made) noexcept;
  /// The R-tree has no buffered write.
  void clear() noexcept;

  /// The entries whose writes readers cannot see yet, and those writes' numbers, oldest first. Writers are paused.
  [[nodiscard]] std::vector<std::pair<spatial::Record, Sequence>> unsynced();

  // For any thread, which reads the tree afterwards.

  [[nodiscard]] bool is_empty() const noexcept { return is_empty_.load(std::memory_order_relaxed); }
  void gather(spatial::Relation relation, const std::uint64_t* box, spatial::Recounts& recounts);
  /// A distance within which `count` of the inserts lie, though some may have been erased since.
  [[nodiscard]] spatial::Distance reach_of(const void* point, std::size_t count);

 private:
  static constexpr Sequence kUnstamped = UINT64_MAX;
  /// More than so many are settled by a reader, if no writer comes.
  static constexpr std::size_t kMostUnsettled = 32;

  struct Unsettled {
    spatial::Record record;
    std::uint64_t copies;
    bool is_first;
    bool is_logged = true;
    std::atomic<Sequence> sequence = kUnstamped;
  };
  struct Revision {
    std::uint64_t id;
    std::uint64_t copies;
  };
  struct Generation {
    spatial::Draft firsts;   // Most writes are these, and a query takes them as they are.
    spatial::Draft revised;  // The others, each with its place in `revisions` for an id. They outrank `firsts`.
    std::vector<Revision> revisions;
    Sequence drained_at_start;
    Sequence last = 0;
    bool has_direct = false;  // A write that went straight to the tree.
  };

  [[nodiscard]] std::shared_lock<std::shared_mutex> lock_to_read();
  [[nodiscard]] bool can_settle() const noexcept;
  void settle() noexcept;
  void settle(const Unsettled& write, Sequence drained);

  const spatial::Space& space_;
  const WriteBuffer& buffer_;
  std::atomic<bool> is_empty_ = true;
  std::vector<Unsettled*> added_;  // By the writer in hand.

  std::shared_mutex mutex_;
  std::atomic<unsigned> waiting_ = 0;  // To write. Readers let them pass, or overlapping ones would starve them.
  std::deque<Unsettled> unsettled_;    // Oldest first.
  std::size_t in_hand_ = 0;            // Of those, how many of the last are in `added_`.
  std::list<Generation> generations_;  // Oldest first.
};

}  // namespace pmtree::detail
