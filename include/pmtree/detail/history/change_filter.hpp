#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "pmtree/detail/history/clock.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/owning_ptr.hpp"

namespace pmtree::detail {

/// A Bloom filter over the keys that have been recorded, so that a lookup of any other key at a snapshot need not
/// search the history. A key has three bits in the lower half of one word. The upper half dates the word's last write,
/// so a young snapshot can ignore what earlier writes have left. Once the filter is crowded it starts again, and is
/// then of no use to older snapshots.
class ChangeFilter {
 public:
  // Writers are paused for these two.

  /// Before anything is recorded.
  void allocate(std::uint64_t budget) {
    if (words_ != nullptr) return;
    const std::size_t count =
        std::bit_floor(std::clamp<std::uint64_t>(budget / kBudgetShare / 8, kLeastWords, kMostWords));
    words_ = decltype(words_)(new std::atomic<std::uint64_t>[count]);
    mask_ = count - 1;
  }
  /// Every write after `latest` will be added again.
  void restart(Time latest) noexcept {
    since_.store(latest);
    for (std::size_t at = 0; at <= mask_; ++at) words_[at].store(0, std::memory_order_release);
    added_ = 0;
  }

  /// Before the key's write shows.
  void add(std::uint32_t hash, Time stamp) noexcept {
    std::atomic<std::uint64_t>& word = words_[hash & mask_];
    std::uint64_t old = word.load(std::memory_order_acquire);
    for (;;) {
      const std::uint64_t marked = std::max(old, date_of(stamp) | (old & UINT32_MAX)) | bits_of(hash);
      if (marked == old || word.compare_exchange_weak(old, marked)) break;
    }
    if ((~old & bits_of(hash)) == 0) return;
    added_.store(added_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);  // A rough count will do.
  }
  void prefetch_for(std::uint32_t hash) const noexcept { prefetch(&words_[hash & mask_]); }
  void prefetch_to_add(std::uint32_t hash) const noexcept { prefetch_to_write(&words_[hash & mask_]); }
  /// So few keys cost readers less than a restart would.
  [[nodiscard]] bool is_sparse() const noexcept { return added_.load(std::memory_order_relaxed) < mask_ / 8; }
  [[nodiscard]] bool is_crowded() const noexcept {
    return added_.load(std::memory_order_relaxed) >= kKeysInAWord * (mask_ + 1);
  }

  /// False only if no write to the key has shown since the snapshot.
  [[nodiscard, gnu::always_inline]] bool may_have_changed(std::uint32_t hash,
                                                          const ListedSnapshot& snapshot) const noexcept {
    return may_hold(hash, snapshot) || snapshot.time < since_.load();
  }
  /// The same since the last restart. One bit settles most keys, in fewer instructions than all three and the date.
  [[nodiscard, gnu::always_inline]] bool may_hold(std::uint32_t hash, const ListedSnapshot& snapshot) const noexcept {
    const std::uint64_t word = words_[hash & mask_].load(std::memory_order_acquire);
    if ((word >> (hash >> 27) & 1) == 0) [[likely]] {
      return false;
    }
    return word >= date_of(snapshot.time) && (~word & bits_of(hash)) == 0;
  }

 private:
  static constexpr std::uint64_t kLeastWords = 256;
  static constexpr std::uint64_t kMostWords = 64 << 10;
  static constexpr std::size_t kKeysInAWord = 8;
  static constexpr std::uint64_t kBudgetShare = 64;
  static constexpr Time kTicksInADate = 256;

  [[nodiscard]] static constexpr std::uint64_t bits_of(std::uint32_t hash) noexcept {
    return bit(hash >> 27) | bit(hash >> 22 & 31) | bit(hash >> 17 & 31);
  }
  /// It is coarse, so that it lasts and a hot key seldom changes it. All times after the last date share that one.
  [[nodiscard]] static constexpr std::uint64_t date_of(Time time) noexcept {
    return std::min<Time>(time / kTicksInADate, UINT32_MAX) << 32;
  }

  OwningPtr<std::atomic<std::uint64_t>[]> words_;
  std::size_t mask_ = 0;
  std::atomic<Time> since_ = 0;
  alignas(kLineBytes) std::atomic<std::size_t> added_ = 0;
};

}  // namespace pmtree::detail
