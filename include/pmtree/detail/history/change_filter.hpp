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
/// search the history. A key has three bits in one word. Once the filter is crowded it starts again, and is then of no
/// use to older snapshots.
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
  void add(std::uint32_t hash) noexcept {
    std::atomic<std::uint64_t>& word = words_[hash & mask_];
    if ((~word.load(std::memory_order_acquire) & bits_of(hash)) == 0) return;
    word.fetch_or(bits_of(hash));
    added_.store(added_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);  // A rough count will do.
  }
  void prefetch_for(std::uint32_t hash) const noexcept { prefetch(&words_[hash & mask_]); }
  /// So few keys cost readers less than a restart would.
  [[nodiscard]] bool is_sparse() const noexcept { return added_.load(std::memory_order_relaxed) < mask_ / 8; }
  [[nodiscard]] bool is_crowded() const noexcept {
    return added_.load(std::memory_order_relaxed) >= kKeysInAWord * (mask_ + 1);
  }

  /// False only if no write to the key has shown since `time`.
  [[nodiscard, gnu::always_inline]] bool may_have_changed(std::uint32_t hash, Time time) const noexcept {
    return may_hold(hash) || time < since_.load();
  }
  /// Since the last restart. One bit settles most keys, in fewer instructions than all three.
  [[nodiscard, gnu::always_inline]] bool may_hold(std::uint32_t hash) const noexcept {
    const std::uint64_t word = words_[hash & mask_].load(std::memory_order_acquire);
    if ((word >> (hash >> 26) & 1) == 0) [[likely]] {
      return false;
    }
    return (~word & bits_of(hash)) == 0;
  }

 private:
  static constexpr std::uint64_t kLeastWords = 256;
  static constexpr std::uint64_t kMostWords = 64 << 10;
  static constexpr std::size_t kKeysInAWord = 8;
  static constexpr std::uint64_t kBudgetShare = 64;

  [[nodiscard]] static constexpr std::uint64_t bits_of(std::uint32_t hash) noexcept {
    return std::rotl(bit(0) | bit(23), static_cast<int>(hash >> 20)) | bit(hash >> 26);
  }

  OwningPtr<std::atomic<std::uint64_t>[]> words_;
  std::size_t mask_ = 0;
  std::atomic<Time> since_ = 0;
  alignas(kLineBytes) std::atomic<std::size_t> added_ = 0;
};

}  // namespace pmtree::detail
