// Lets a rare operation stop all writers. Passing the open gate costs two plain stores and a load.
#pragma once

#include <atomic>
#include <mutex>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/concurrency/participants.hpp"

namespace pmtree::detail {

class WriteGate {
 public:
  explicit WriteGate(Participants& participants) noexcept : participants_(participants) {}

  /// Held for the whole of a write, and taken before any pin or lock. Passes do not nest.
  class Pass {
   public:
    [[gnu::always_inline]] Pass(WriteGate& gate, Participant& self) : self_(self) {
      gate.announce_write(self);
      if (gate.shut_.load()) [[unlikely]] {
        gate.wait_outside(self);
      }
    }
    /// For `pass_if_open`, which has announced the write.
    Pass(Participant& self, std::adopt_lock_t /*announced*/) noexcept : self_(self) {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    [[gnu::always_inline]] ~Pass() { self_.writing.store(false, std::memory_order_release); }

   private:
    Participant& self_;
  };

  /// Runs `write` under a pass, unless that would mean waiting.
  template <class F>
  void pass_if_open(Participant& self, const F& write) {
    announce_write(self);
    const Pass pass(self, std::adopt_lock);
    if (!shut_.load()) write();
  }

  /// While one exists, no write is running. Readers go on.
  class Pause {
   public:
    explicit Pause(WriteGate& gate) : gate_(gate) {
      PMTREE_ASSERT(!gate.participants_.self().writing.load(), "a writer does not wait for itself");
      // Those kept out by the last pause go first, or back-to-back pauses would starve them.
      for (Backoff backoff; gate.waiting_.load() != 0;) backoff.wait();
      gate.pausing_.lock();
      gate.shut_.store(true);
      gate.participants_.observe();
      gate.participants_.for_each([](const Participant& member) {
        for (Backoff backoff; member.writing.load();) backoff.wait();
      });
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() {
      gate_.shut_.store(false);
      gate_.pausing_.unlock();
    }

   private:
    WriteGate& gate_;
  };

 private:
  void announce_write(Participant& self) const noexcept {
    PMTREE_ASSERT(!self.writing.load(), "passes do not nest");
    PMTREE_ASSERT(!self.is_pinned(), "a pass is taken before any pin");
    participants_.announce(self.writing, true);
  }

  [[gnu::cold]] void wait_outside(Participant& self) {
    self.writing.store(false);
    ++waiting_;
    const std::lock_guard open(pausing_);
    self.writing.store(true);
    --waiting_;
  }

  Participants& participants_;
  std::atomic<bool> shut_ = false;
  std::atomic<unsigned> waiting_ = 0;
  std::mutex pausing_;
};

}  // namespace pmtree::detail
