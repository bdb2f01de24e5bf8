#include "pmtree/detail/buffer/index_buffer.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/tree/write_list.hpp"

namespace pmtree::detail {

std::uint32_t IndexBuffer::hash_of(std::string_view key) const {
  const bool has_words = std::holds_alternative<Tree<WordLayout>*>(tree_);
  return salt_ ^ (has_words ? WordLayout::LookupKey(leading_word(key)).hash() : PackedLayout::LookupKey(key).hash());
}

auto IndexBuffer::memtables() const noexcept -> Memtables {
  for (;;) {
    Memtables both = {slots_[0].load(std::memory_order_acquire), slots_[1].load(std::memory_order_acquire)};
    // Otherwise the first might be older than writes that have been drained from the second.
    if (slots_[0].load(std::memory_order_acquire) != both[0]) continue;
    if (both[0] == nullptr || (both[1] != nullptr && both[1]->number() > both[0]->number()))
      std::swap(both[0], both[1]);
    return both;
  }
}

std::optional<Logged> IndexBuffer::find(std::string_view key, std::uint32_t hash) const noexcept {
  for (const Memtable* const memtable : memtables()) {
    if (memtable == nullptr) break;
    if (const std::optional<Logged> write = memtable->find(key, hash)) return write;
  }
  return std::nullopt;
}

std::optional<Logged> IndexBuffer::find_as_of(Memtables memtables, std::string_view key, std::uint32_t hash,
                                              Sequence last) noexcept {
  for (const Memtable* const memtable : memtables) {
    if (memtable == nullptr) break;
    if (const std::optional<Logged> write = memtable->find_as_of(key, hash, last)) return write;
  }
  return std::nullopt;
}

bool IndexBuffer::has_write_after(Sequence last, const KeyInterval& keys) const noexcept {
  return std::ranges::any_of(memtables(), [&](const Memtable* memtable) {
    return memtable != nullptr && memtable->has_write_after(last, keys);
  });
}

bool IndexBuffer::tree_holds(Participant& self, std::string_view key, std::optional<std::string_view> expected) const {
  const auto in_tree = [&]<class Layout>(Tree<Layout>* tree) {
    const typename Layout::LookupKey lookup(Layout::key_from_bytes(key));
    if (!expected) return tree->contains(self, lookup, tree->hint(self, lookup));
    OwnedSink<Layout> sink;
    const bool present =
        tree->find(self, lookup, tree->hint(self, lookup), [&](const auto& node, unsigned slot, Version seen) {
          return Layout::read_value(tree->storage(), node, slot, seen, sink);
        });
    return present && sink.result() == Layout::value_from_bytes(*expected);
  };
  return visit_ordered(in_tree);
}

std::int64_t IndexBuffer::entries_gained(Participant& self, std::span<const Logged> writes) const {
  const auto count = [&]<class Layout>(Tree<Layout>* tree) {
    std::vector<Write<Layout>> last;
    last.reserve(writes.size());
    for (const Logged& write : writes) last.push_back({{Layout::key_from_bytes(write.record->key()), {}}, write.erase});
    keep_last_writes(last);
    std::int64_t gained = 0;
    for (const Write<Layout>& write : last) {
      const Epochs::Pin pin(tree->storage().epochs(), self);
      gained += (write.erase ? 0 : 1) - (tree_holds(self, KeyBytes(write.key()).view()) ? 1 : 0);
    }
    return gained;
  };
  return visit_ordered(count);
}

}  // namespace pmtree::detail
