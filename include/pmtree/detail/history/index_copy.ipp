#include "pmtree/detail/history/index_copy.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace pmtree::detail {

template <NodeLayout Layout>
IndexCopy<Layout>::IndexCopy(Time time, std::uint64_t most_bytes, std::uint64_t seed, bool huge_pages)
    : AnyIndexCopy(time),
      most_bytes_(most_bytes),
      seed_(seed),
      huge_pages_(huge_pages),
      entries_(most_bytes_ / kBytesPerRecord, huge_pages),
      text_(Layout::kFixedSize ? 0 : most_bytes_, huge_pages) {
  PMTREE_ASSERT(most_bytes <= UINT32_MAX, "offsets, positions and slots fit 32 bits");
}

template <NodeLayout Layout>
bool IndexCopy<Layout>::add_packed([[maybe_unused]] const Record& record) {
  if constexpr (!Layout::kFixedSize) {
    const bool is_large = record.value.size() >= kLarge;
    const auto number = static_cast<std::uint32_t>(large_values_.size());
    const std::string_view value =
        is_large ? std::string_view(reinterpret_cast<const char*>(&number), sizeof number) : record.value;
    const std::size_t apart = is_large ? 2 * sizeof(SharedValue) + SharedValue::heap_bytes_for(record.value.size()) : 0;
    if (!take(kBytesPerRecord + record.key.size() + value.size() + apart)) return false;
    if (is_large) large_values_.emplace_back(record.value);
    entries_.push_back({static_cast<std::uint32_t>(text_.size()), static_cast<std::uint16_t>(record.key.size()),
                        static_cast<std::uint8_t>(is_large ? kLarge : value.size())});
    append_bytes(append_short(text_.extend(record.key.size() + value.size()), record.key), value);
  }
  return true;
}

template <NodeLayout Layout>
void IndexCopy<Layout>::finish() {
  entries_.shrink_to_fit();
  text_.shrink_to_fit();
  const std::size_t slots = kSlotsPerRecord * size() + 1;
  slots_ = MappedArray<Slot>(slots, huge_pages_);
  slots_.extend(slots);
  tag_mask_ = UINT32_MAX << std::bit_width(size());
  if constexpr (Layout::kFixedSize) {
    while (absent_key_ < size() && key_at(absent_key_) == absent_key_) ++absent_key_;
  }

  std::array<std::uint64_t, 32> hashes;  // So many cache misses overlap.
  for (std::size_t first = 0; first < size(); first += hashes.size()) {
    const std::size_t count = std::min(hashes.size(), size() - first);
    for (std::size_t at = 0; at < count; ++at) prefetch(&slots_[home_of(hashes[at] = hash_of(key_at(first + at)))]);
    for (std::size_t at = 0; at < count; ++at) {
      std::size_t slot = home_of(hashes[at]);
      while (is_taken(slots_[slot])) slot = slot_after(slot);
      if constexpr (Layout::kFixedSize) {
        slots_[slot] = {key_at(first + at) ^ absent_key_, entries_[first + at].value};
      } else {
        slots_[slot] = tag_of(hashes[at]) | static_cast<std::uint32_t>(first + at + 1);
      }
    }
  }
}

template <NodeLayout Layout>
std::size_t IndexCopy<Layout>::rank(Key key, bool or_equal) const noexcept {
  if constexpr (!Layout::kFixedSize) {  // Each step of the search has two cache misses.
    if (const std::optional<std::uint64_t> position = find(key)) return *position + (or_equal ? 1 : 0);
  }
  const auto is_counted = [&](std::size_t position) {
    return or_equal ? key_at(position) <= key : key_at(position) < key;
  };
  const auto positions = std::views::iota(std::size_t{0}, size());
  return static_cast<std::size_t>(std::ranges::partition_point(positions, is_counted) - positions.begin());
}

}  // namespace pmtree::detail
