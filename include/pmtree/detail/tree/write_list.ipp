#include "pmtree/detail/tree/write_list.hpp"

#include <string>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

void fail_too_large(std::string_view place, std::size_t key_bytes, std::size_t value_bytes) {
  if (key_bytes > kMaxKeyBytes) {
    fail(Errc::too_large, place, "the key has " + std::to_string(key_bytes) + " bytes", "keep keys to 65535 bytes");
  }
  fail(Errc::too_large, place, "the value has " + std::to_string(value_bytes) + " bytes", "keep values to 1 GiB");
}

template <NodeLayout Layout>
void keep_last_writes(std::vector<Write<Layout>>& writes) {
  const auto not_before = [](const auto& a, const auto& b) { return a.key() >= b.key(); };
  if (std::adjacent_find(writes.begin(), writes.end(), not_before) == writes.end()) return;

  struct Item {
    std::uint64_t word;
    std::size_t index;
  };
  std::size_t skipped = SIZE_MAX;
  for (const Write<Layout>& write : writes)
    skipped = std::min(skipped, Layout::skippable(writes.front().key(), write.key()));
  std::vector<Item> items(writes.size());
  for (std::size_t at = 0; at < writes.size(); ++at) items[at] = {Layout::sort_word(writes[at].key(), skipped), at};
  std::sort(items.begin(), items.end(), [&](const Item& a, const Item& b) {
    if (a.word != b.word) return a.word < b.word;
    const auto order = writes[a.index].key() <=> writes[b.index].key();
    return order != 0 ? order < 0 : a.index > b.index;
  });

  std::vector<Write<Layout>> kept;
  kept.reserve(writes.size());
  for (const Item& item : items) {
    if (kept.empty() || kept.back().key() != writes[item.index].key()) kept.push_back(writes[item.index]);
  }
  writes = std::move(kept);
}

}  // namespace pmtree::detail
