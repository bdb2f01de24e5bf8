// The threads that use one store.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/concurrency/per_thread.hpp"
#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

/// Written by its own thread only.
struct alignas(2 * kLineBytes) Participant {
  std::atomic<std::uint64_t> epoch = 0;  ///< The epoch it has pinned, or 0.
  std::atomic<bool> writing = false;     ///< It is inside the write gate.
  bool has_made_garbage = false;         ///< With any of its `untidy_bytes`.
  std::uint32_t checked_lookups = 0;     ///< Since it last took a step of the sweep. A follower counts its own.
  std::uint32_t hinted_writes = 0;       ///< For how many more it expects a rival at the write log.
  std::uint32_t crowding = 0;            ///< How often of late it has found the write log taken.
  std::uint32_t detours = 0;             ///< Its lookups at snapshots that have passed over a buffered write.
  std::uint64_t untidy_bytes = 0;        ///< What it has added to the history since it last saw to that.
  OwnCounter splits;
  OwnCounter merges;
  OwnCounter hops;

  [[nodiscard]] bool is_pinned() const noexcept { return epoch.load(std::memory_order_relaxed) != 0; }
};

class Participants {
 public:
  Participants();

  [[nodiscard, gnu::always_inline]] Participant& self() { return members_.own(); }

  /// Stores into the caller's record, ahead of its later loads as far as any thread that calls `observe` can tell.
  /// The observer pays for the ordering, so that a lookup runs no fence.
  template <class T>
  void announce(std::atomic<T>& field, T value) const noexcept {
    field.store(value, std::memory_order_relaxed);
    compiler_fence();  // The store comes first, in case the ordering changes while this thread is descheduled.
    if (ordering_.load(std::memory_order_relaxed) != Ordering::by_observer) [[unlikely]] {
      field.exchange(value);
    }
  }

  /// After this, either the caller sees a thread's announcement, or that thread will see the caller's earlier stores.
  void observe() const noexcept;

  template <class F>
  void for_each(const F& visit) const {
    members_.for_each(visit);
  }

  [[nodiscard]] std::uint64_t sum(OwnCounter Participant::* counter) const noexcept;

 private:
  /// Who runs the fence. It only ever moves on.
  enum class Ordering : std::uint8_t { by_observer, changing, by_announcer };

  PerThread<Participant, 64> members_;
  mutable std::atomic<Ordering> ordering_;
};

}  // namespace pmtree::detail
