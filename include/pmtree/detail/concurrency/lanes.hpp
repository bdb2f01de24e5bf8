#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/concurrency/participants.hpp"

namespace pmtree::detail {

/// Shares a fixed number of persistent logs among any number of threads. A thread tries its own lane first, so with
/// no more threads than lanes each has one to itself.
template <std::size_t Count>
class Lanes {
 public:
  class Claim {
   public:
    explicit Claim(Lanes& lanes) : lanes_(lanes), index_(thread_number() % Count) {
      for (Backoff backoff; lanes.lanes_[index_].taken.exchange(true, std::memory_order_acquire); backoff.wait()) {
        index_ = (index_ + 1) % Count;
      }
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { lanes_.lanes_[index_].taken.store(false, std::memory_order_release); }

    [[nodiscard]] std::size_t index() const noexcept { return index_; }

   private:
    Lanes& lanes_;
    std::size_t index_;
  };

 private:
  struct alignas(kLineBytes) Lane {
    std::atomic<bool> taken = false;
  };
  std::array<Lane, Count> lanes_;
};

}  // namespace pmtree::detail
