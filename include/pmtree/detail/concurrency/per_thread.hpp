// A record for each thread. Nobody registers: a thread gets a small number the first time it uses any store, gives it
// back when it ends, and finds its record by that number.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "pmtree/detail/platform/owning_ptr.hpp"

namespace pmtree::detail {

inline constexpr std::uint32_t kNoThreadNumber = UINT32_MAX;
extern constinit thread_local std::uint32_t current_thread_number;

/// The lowest number that no other living thread had when this one first asked.
[[nodiscard]] std::uint32_t thread_number();

/// Records are made `PerBlock` at a time, and never move. A thread inherits the record of its number's last holder.
template <class Record, std::uint32_t PerBlock>
class PerThread {
 public:
  PerThread() = default;
  PerThread(const PerThread&) = delete;
  PerThread& operator=(const PerThread&) = delete;
  ~PerThread() {
    for (Block* block = first_.next.load(); block != nullptr;) {
      const OwningPtr<Block> owned(block);
      block = owned->next.load();
    }
  }

  /// A thread's first call may allocate.
  [[nodiscard, gnu::always_inline]] Record& own() {
    const std::uint32_t number = current_thread_number;
    if (number < PerBlock) [[likely]] {
      return first_.records[number];
    }
    return find_own();
  }

  template <class F>
  void for_each(const F& visit) const {
    for (const Block* block = &first_; block != nullptr; block = block->next.load()) {
      for (const Record& record : block->records) visit(record);
    }
  }
  template <class F>
  void for_each(const F& visit) {
    std::as_const(*this).for_each([&](const Record& record) { visit(const_cast<Record&>(record)); });
  }
  /// The record of thread number 0, which always exists.
  [[nodiscard]] Record& first() noexcept { return first_.records[0]; }

 private:
  struct Block {
    std::array<Record, PerBlock> records;
    std::atomic<Block*> next = nullptr;
  };

  [[gnu::noinline]] Record& find_own() {
    Block* block = &first_;
    std::uint32_t number = thread_number();
    for (; number >= PerBlock; number -= PerBlock) {
      Block* next = block->next.load();
      if (next == nullptr) {
        OwningPtr<Block> added(new Block());
        if (block->next.compare_exchange_strong(next, added.get())) next = added.release();
      }
      block = next;
    }
    return block->records[number];
  }

  Block first_;
};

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

}  // namespace pmtree::detail
