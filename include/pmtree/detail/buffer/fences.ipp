#include "pmtree/detail/buffer/fences.hpp"

#include <algorithm>

namespace pmtree::detail {

template <class Item>
Item* Fences::enlarge(const Item* items, std::size_t count, std::size_t room) {
  const std::size_t bytes = round_up(room * sizeof(Item), kLineBytes);
  arena_.reserve(bytes);
  auto* const larger = reinterpret_cast<Item*>(arena_.take(bytes));
  std::copy_n(items, count, larger);
  return larger;
}

Fences::Fences(Arena& arena, Range& first, std::size_t page_fences)
    : arena_(arena),
      page_fences_(round_up(std::max(page_fences, 2 * kMostAdded), 2)),
      page_room_(kLineBytes / sizeof(Page)),
      first_room_(kLineBytes / sizeof(Fence)) {
  const Fence fence = {0, &first};
  const Page page = {0, enlarge(&fence, 1, first_room_), 1};
  pages_ = enlarge(&page, 1, page_room_);
}

std::size_t Fences::make_room(std::size_t ranges) {
  const std::size_t total = size() + ranges;
  if (total > first_room_ && first_room_ < page_fences_) {
    const std::size_t room = std::min(2 * total, page_fences_);
    Page& first = *pages_.load();
    std::atomic_ref(first.fences).store(enlarge(first.fences, first.count, room), std::memory_order_release);
    first_room_ = room;
  }
  if (total <= page_fences_) return 0;
  // Of the halves of a page, either has room for `kMostAdded` more.
  const std::size_t count = page_count_.load(std::memory_order_relaxed);
  const std::size_t added = ranges <= kMostAdded ? ranges : std::min(ranges, count + ranges / kMostAdded);
  if (count + added > page_room_) {
    pages_.store(enlarge(pages_.load(), count, 2 * (count + added)), std::memory_order_release);
    page_room_ = 2 * (count + added);
  }
  return added * page_fences_ * sizeof(Fence);
}

void Fences::insert(std::span<Range* const> ranges) noexcept {
  PMTREE_ASSERT(!ranges.empty() && ranges.size() <= kMostAdded, "a range splits in a few");
  const Found found = search(ranges.front()->low, false, [] { return true; });
  Page* page = pages_.load() + found.page;
  std::size_t at = found.fence + 1;
  if (page->count + ranges.size() > page_fences_) {
    const std::size_t count = page_count_.load(std::memory_order_relaxed);
    PMTREE_ASSERT(count < page_room_, "a memtable has room for its pages of fences");
    const std::size_t kept = page->count / 2;
    auto* const moved = reinterpret_cast<Fence*>(arena_.take(page_fences_ * sizeof(Fence)));
    std::copy(page->fences + kept, page->fences + page->count, moved);
    std::copy_backward(page + 1, pages_.load() + count, pages_.load() + count + 1);
    page[1] = {moved->leading, moved, page->count - kept};
    page->count = kept;
    page_count_.store(count + 1, std::memory_order_release);
    if (at > kept) {
      at -= kept;
      ++page;
    }
  }
  PMTREE_ASSERT(page->count + ranges.size() <= first_room_, "a memtable has room for its fences");
  std::copy_backward(page->fences + at, page->fences + page->count, page->fences + page->count + ranges.size());
  for (Range* const range : ranges) page->fences[at++] = {leading_of(range->low), range};
  page->count += ranges.size();
  size_.store(size() + ranges.size(), std::memory_order_relaxed);
}

}  // namespace pmtree::detail
