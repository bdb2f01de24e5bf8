// Epoch reclamation. A thread pins the current epoch while it holds pointers into the store. A block that was
// unlinked in epoch E is reused only when no thread has pinned E or less. User code never runs under a pin.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/concurrency/participants.hpp"

namespace pmtree::detail {

using Epoch = std::uint64_t;

class Epochs {
 public:
  explicit Epochs(const Participants& participants) noexcept : participants_(participants) {}

  /// Pins do not nest.
  class Pin {
   public:
    [[gnu::always_inline]] Pin(const Epochs& epochs, Participant& self) noexcept
        : Pin(epochs, epochs.participants_, self) {}
    /// Saves a load, for a caller that has the epochs' participants at hand.
    [[gnu::always_inline]] Pin(const Epochs& epochs, const Participants& participants, Participant& self) noexcept
        : self_(self) {
      PMTREE_ASSERT(!self.is_pinned(), "pins do not nest");
      participants.announce(self.epoch, epochs.current());
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    [[gnu::always_inline]] ~Pin() { self_.epoch.store(0, std::memory_order_release); }

    /// Pointers read under this pin are good under a later one if `current()`, asked after pinning, is still this.
    [[nodiscard]] Epoch epoch() const noexcept { return self_.epoch.load(std::memory_order_relaxed); }

   private:
    Participant& self_;
  };

  [[nodiscard]] Epoch current() const noexcept { return current_.load(); }

  /// The epoch to record for blocks that the caller has just unlinked. The fence lets whoever pins a later epoch see
  /// the unlinking. Nothing is written, since every reader loads this line.
  [[nodiscard]] Epoch stamp() const noexcept {
    thread_fence<std::memory_order_seq_cst>();
    return current();
  }

  /// Starts a new epoch. Blocks stamped with less than the result may be reused.
  [[nodiscard]] Epoch advance() noexcept {
    Epoch oldest = current_.fetch_add(1) + 1;
    participants_.observe();
    participants_.for_each([&](const Participant& member) {
      if (const Epoch pinned = member.epoch.load(); pinned != 0) oldest = std::min(oldest, pinned);
    });
    return oldest;
  }

  /// Waits until every pin that is held now has ended. The caller is not pinned.
  void await_readers() noexcept {
    const Epoch now = stamp();
    for (Backoff backoff; advance() <= now;) backoff.wait();
  }

 private:
  const Participants& participants_;
  alignas(kLineBytes) std::atomic<Epoch> current_ = 1;
};

}  // namespace pmtree::detail
