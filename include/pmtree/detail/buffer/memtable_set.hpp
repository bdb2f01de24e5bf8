#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>

#include "pmtree/detail/buffer/reserved_values.hpp"

namespace pmtree::detail {

/// The memtables that hold one stretch of the log, one for each index that was written to. A set takes writes until it
/// is frozen, and is then drained and freed as a whole. Changes need the write buffer's writing lock.
class MemtableSet {
 public:
  struct Member {
    Member(IndexBuffer& own_index, Memtable::Shared& shared) : index(own_index), memtable(shared) {}

    IndexBuffer& index;
    Memtable memtable;
  };
  using Members = std::map<Ref, Member>;  ///< By the indexes' roots.

  MemtableSet(std::uint64_t number, const std::byte* log, const std::atomic<Sequence>& completed,
              const Environment& environment)
      : shared_(number, log, completed, environment) {}

  /// Successive sets take turns at the two sides of the filter, and at each index's two places for a memtable.
  [[nodiscard]] unsigned side() const noexcept { return shared_.number % 2; }
  [[nodiscard]] const Members& members() const noexcept { return members_; }
  [[nodiscard]] Arena& arena() noexcept { return shared_.arena; }
  [[nodiscard]] std::uint64_t memory_bytes() const noexcept { return shared_.arena.taken_bytes(); }

  [[nodiscard]] Memtable& memtable_for(IndexBuffer& index) {
    std::atomic<Memtable*>& slot = index.slots_[side()];
    if (slot.load(std::memory_order_relaxed) == nullptr) {
      slot = &members_.try_emplace(index.base().root_ref(), index, shared_).first->second.memtable;
    }
    return *slot.load(std::memory_order_relaxed);
  }

  /// Whether it is kept small and drained early. Appended keys cost no more to drain that way.
  [[nodiscard]] bool streams() const noexcept { return may_stream && ascends; }

  /// Hides the memtables from readers who come later.
  void detach() noexcept {
    for (auto& [root, member] : members_) detach(member.index);
  }
  /// The same for one index, which the set then forgets.
  void remove(IndexBuffer& index) noexcept {
    detach(index);
    if (auto member = members_.extract(index.base().root_ref())) removed_.insert(std::move(member));
  }

  Sequence last = 0;              ///< The number of its last write.
  std::uint64_t log_bytes = 0;    ///< Of its records, superseded ones too.
  std::uint64_t value_bytes = 0;  ///< Of the values that they point to.
  /// Whether each write has had the greatest key so far of a single index, and its value in the log.
  bool ascends = true;
  bool may_stream = false;  ///< Never set once it has writes, since writers must not lose room all at once.
  std::chrono::steady_clock::time_point frozen_at;
  ReservedValues values;
  bool recovered = false;  ///< An earlier run logged them, and nothing is known about the trees that they go to.
  Epoch detached_in = 0;   ///< Readers from up to this epoch may still be in it, and in its stretch of the log.

 private:
  void detach(IndexBuffer& index) const noexcept {
    index.counting_ = IndexBuffer::Counting::off;
    index.slots_[side()] = nullptr;
  }

  Memtable::Shared shared_;
  Members members_;
  std::multimap<Ref, Member> removed_;  // Readers may still be in them.
};

}  // namespace pmtree::detail
