// Finds the range of a memtable that a key lies in. Each range has a *fence*, which holds the start of its lowest key.
// The fences lie in sorted pages, which are listed in order too, so a split moves few of them however many there are.
//
// One thread at a time changes it, and its owner keeps a version that lets readers tell if it did.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "pmtree/detail/platform/arena.hpp"
#include "pmtree/detail/platform/racy.hpp"

namespace pmtree::detail {

class Fences {
 public:
  struct Range {
    std::string_view low;  ///< It never changes.
  };
  /// That one `insert` may add.
  static constexpr std::size_t kMostAdded = 7;

  /// `first` starts at the empty key. A page has about `page_fences`.
  Fences(Arena& arena, Range& first, std::size_t page_fences);

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }

  /// The range of the key, or with `below` of the keys just below it, or with no key the last. Null if `is_unchanged()`
  /// has said no.
  template <class F>
  [[nodiscard, gnu::always_inline]] Range* find(std::optional<std::string_view> key, bool below,
                                                const F& is_unchanged) const noexcept {
    return search(key, below, is_unchanged).range;
  }

  // For the writer.

  /// Prepares for that many more ranges, and returns how many bytes the arena must then have reserved for them.
  /// Readers are not disturbed.
  [[nodiscard]] std::size_t make_room(std::size_t ranges);
  /// These ascend, and were cut off one range.
  void insert(std::span<Range* const> ranges) noexcept;

  template <class F>
  void for_each(const F& visit) const {
    for (const Page& page : std::span(pages_.load(), page_count_.load())) {
      for (const Fence& fence : std::span(page.fences, page.count)) visit(*fence.range);
    }
  }

 private:
  __extension__ using Leading = unsigned __int128;  // The first 16 bytes of a key.
  struct Fence {
    Leading leading;
    Range* range;
  };
  struct Page {
    Leading leading;  // That of its first fence.
    Fence* fences;
    std::size_t count;
  };
  struct Found {
    std::size_t page = 0;
    std::size_t fence = 0;
    Range* range = nullptr;
  };

  [[nodiscard]] static Leading leading_of(std::string_view key) noexcept {
    return Leading{leading_word(key)} << 64 | leading_word(key, 8);
  }

  /// The last item that is not above the key. The first always counts. `counts(item)` settles a tie.
  template <class Item, class F>
  [[nodiscard, gnu::always_inline]] static std::size_t last_within(const Item* items, std::size_t count,
                                                                   Leading leading, const F& counts) noexcept {
    std::size_t last = 0;
    for (std::size_t span = count; span > 1;) {
      const std::size_t half = span / 2;
      // The step is taken without a branch, so the processor would not fetch either of the next items by itself.
      prefetch(&items[last + half / 2]);
      prefetch(&items[last + half + half / 2]);
      const auto own = racy_load<Leading>(&items[last + half].leading);
      bool is_within = own < leading;
      if (own == leading) [[unlikely]] {
        is_within = counts(racy_load<Item>(&items[last + half]));
      }
      last += half & (0 - std::size_t{is_within});
      span -= half;
    }
    return last;
  }

  /// It follows no pointer before it has asked `is_unchanged()`.
  template <class F>
  [[nodiscard, gnu::always_inline]] Found search(std::optional<std::string_view> key, bool below,
                                                 const F& is_unchanged) const noexcept {
    const std::size_t count = page_count_.load(std::memory_order_acquire);  // First: any later list is long enough.
    const Page* const pages = pages_.load(std::memory_order_acquire);
    const Leading leading = key ? leading_of(*key) : 0;
    const auto fence_counts = [&](const Fence& fence) {
      return is_unchanged() && (below ? fence.range->low < *key : fence.range->low <= *key);
    };
    const auto page_counts = [&](const Page& page) {
      return is_unchanged() && fence_counts(racy_load<Fence>(page.fences));
    };

    const std::size_t at = key ? last_within(pages, count, leading, page_counts) : count - 1;
    const auto page = racy_load<Page>(&pages[at]);
    if (!is_unchanged()) return {};
    const std::size_t fence = key ? last_within(page.fences, page.count, leading, fence_counts) : page.count - 1;
    Range* const range = racy_load<Fence>(&page.fences[fence]).range;
    return {at, fence, is_unchanged() ? range : nullptr};
  }

  /// Moves the items to an array with room for `room`. The old one stays readable.
  template <class Item>
  [[nodiscard]] Item* enlarge(const Item* items, std::size_t count, std::size_t room);

  Arena& arena_;
  const std::size_t page_fences_;
  std::atomic<Page*> pages_ = nullptr;
  std::atomic<std::size_t> page_count_ = 1;
  std::atomic<std::size_t> size_ = 1;
  std::size_t page_room_;   // In `pages_`.
  std::size_t first_room_;  // In the first page, which starts small.
};

}  // namespace pmtree::detail
