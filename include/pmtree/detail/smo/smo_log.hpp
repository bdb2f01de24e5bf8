// The per-thread logs of structural changes that the search layer has yet to learn.
//
// A writer changes nothing but its own lane. It stamps its entries with the current *round*, which only a replay
// advances, and does so while their nodes are locked. So an entry's round is no earlier than that of any entry which it
// builds on, and replay takes whole rounds. Within those the entries have no order, and need none.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "pmtree/detail/smo/tree_root.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/lanes.hpp"

namespace pmtree::detail {

class SmoLog {
  /// A lane is a ring. Its entries from `consumed` up to `published` are pending.
  struct Ring {
    std::atomic<Round> writing = 0;  // The round of entries that have been stamped and not yet published, or 0.
    std::atomic<std::uint64_t> published = 0;
    std::atomic<std::uint64_t> consumed = 0;
  };
  using Rings = Lanes<SmoLane, Ring>;

 public:
  /// Finds the entries that are pending.
  explicit SmoLog(Storage& storage);

  /// One thread's hold on a lane, for one atomic update.
  class Writer {
   public:
    explicit Writer(SmoLog& log) : log_(log), lane_(log.lanes_) {}

    /// Whether changes to this many nodes can be logged without waiting.
    [[nodiscard]] bool has_room(std::size_t nodes) const noexcept;

    /// Adds the entries to the atomic update, and prepares it. They need room. Throws `too_large` if they exceed the
    /// lane.
    void record(AtomicUpdate& update, std::span<const Ref> nodes);
    /// Hands them to the updater, once the atomic update has finished.
    void publish() noexcept;

   private:
    [[nodiscard]] Ref place(std::size_t ahead) const noexcept;

    SmoLog& log_;
    Rings::Claim lane_;
    std::size_t recorded_ = 0;
  };

  // For the thread that leads the replay.

  /// All that is pending of the rounds up to `last`.
  struct Cut {
    Round last;
    std::vector<Ref> entries;
    std::vector<std::pair<Ring*, std::uint64_t>> ends;
  };
  /// Ends the round. It is left out if a writer is still in it, unless the caller `waits`, which throws if the store
  /// fails meanwhile.
  [[nodiscard]] Cut cut(bool waits);
  /// Frees the places of its entries, which `TreeRoot::replayed` now durably covers.
  static void consume(const Cut& cut) noexcept;

  /// Throws `corrupt` if the entry's list is damaged.
  [[nodiscard]] std::span<const Ref> nodes_of(const SmoEntry& entry) const;
  /// About how many entries are still to come. It is 0 only if none is.
  [[nodiscard]] std::uint64_t lag() noexcept;
  /// Those of the caller's own lane.
  [[nodiscard]] std::uint64_t own_lag() const noexcept {
    return lanes_.own_lane().published - lanes_.own_lane().consumed;
  }
  /// The entries that the store shows as pending, in no order.
  [[nodiscard]] std::vector<const SmoEntry*> unreplayed() const;

  /// Frees the lanes outside the root, as soon as `catch_up` has replayed them.
  void remove_groups(FunctionRef<void()> catch_up) { lanes_.remove_groups(catch_up); }
  void audit(Audit& audit) const { lanes_.audit(audit); }

 private:
  void take_over(Rings::Lane& lane);
  [[nodiscard]] Round await_writer(const Ring& ring, Round round, bool waits) const;

  Storage& storage_;
  TreeRoot& root_;
  Rings lanes_;
  alignas(kLineBytes) std::atomic<Round> round_ = 0;
};

}  // namespace pmtree::detail
