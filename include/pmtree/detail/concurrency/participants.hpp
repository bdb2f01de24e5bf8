// The threads that use one store. Nobody registers: a thread gets a small number the first time it uses any store,
// gives it back when it ends, and finds its record in each store by that number.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

inline constexpr std::uint32_t kNoThreadNumber = UINT32_MAX;
extern constinit thread_local std::uint32_t current_thread_number;

/// The lowest number that no other living thread had when this one first asked.
[[nodiscard]] std::uint32_t thread_number();

/// A count that one thread changes and any thread reads. It wraps, so a sum of them can take negative parts.
class OwnCounter {
 public:
  void add(std::int64_t amount) noexcept {
    count_.store(read() + static_cast<std::uint64_t>(amount), std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t read() const noexcept { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> count_ = 0;
};

/// Written by its own thread only.
struct alignas(2 * kLineBytes) Participant {
  std::atomic<std::uint64_t> epoch = 0;  ///< The epoch it has pinned, or 0.
  std::atomic<bool> writing = false;     ///< It is inside the write gate.
  OwnCounter entries;
  OwnCounter splits;
  OwnCounter merges;
  OwnCounter hops;

  [[nodiscard]] bool is_pinned() const noexcept { return epoch.load(std::memory_order_relaxed) != 0; }
};

class Participants {
 public:
  Participants();
  Participants(const Participants&) = delete;
  Participants& operator=(const Participants&) = delete;
  ~Participants();

  [[nodiscard]] Participant& self() {
    const std::uint32_t number = current_thread_number;
    if (number < kPerBlock) [[likely]] {
      return first_.members[number];
    }
    return find_self();
  }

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
    for (const Block* block = &first_; block != nullptr; block = block->next.load()) {
      for (const Participant& member : block->members) visit(member);
    }
  }

  [[nodiscard]] std::uint64_t sum(OwnCounter Participant::* counter) const noexcept;

 private:
  static constexpr std::uint32_t kPerBlock = 64;
  struct Block {
    std::array<Participant, kPerBlock> members;
    std::atomic<Block*> next = nullptr;
  };

  /// Who runs the fence. It only ever moves on.
  enum class Ordering : std::uint8_t { by_observer, changing, by_announcer };

  Participant& find_self();

  Block first_;
  mutable std::atomic<Ordering> ordering_;
};

}  // namespace pmtree::detail
