#include <algorithm>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/engine/view_scanner.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
void TransactionPart<Layout>::write(Key key, std::optional<std::string_view> value) {
  const auto place = writes_.lower_bound(key);
  const bool is_new = place == writes_.end() || place->first != key;
  WriteSize size = transaction_.size;
  size.keys += is_new ? 1 : 0;
  size.bytes += value.value_or("").size() + (is_new ? KeyBytes(key).view().size() : 0 - place->second.bytes().size());
  size.require_within_limits();
  SharedValue own = value ? SharedValue(*value) : SharedValue();
  if (is_new) {
    writes_.emplace_hint(place, key, std::move(own));
  } else {
    place->second = std::move(own);
  }
  if (value && gap(true) && key < gap(true)->end) gap(true).reset();
  if (value && gap(false) && key > gap(false)->end) gap(false).reset();
  transaction_.size = size;
  ++edits_;
}

template <NodeLayout Layout>
std::size_t TransactionPart<Layout>::erase_range(const KeyInterval& keys,
                                                 const std::shared_ptr<SnapshotState>& snapshot, bool with_own_writes) {
  const Key from = Layout::key_from_bytes(keys.low);
  const Key to = Layout::key_from_bytes(*keys.high);
  Writes added(writes_.get_allocator());
  WriteSize size = transaction_.size;
  ViewScanner<Layout> scanner(Viewpoint<Layout>(engine(), snapshot), Reading::keys);
  for (bool valid = scanner.seek({Direction::forward, from}, to, kSlots); valid; valid = scanner.next(kSlots)) {
    const Key key = scanner.record().key;
    if (writes_.contains(key)) continue;
    size = {size.keys + 1, size.bytes + KeyBytes(key).view().size()};
    size.require_within_limits();
    added.emplace_hint(added.end(), key, SharedValue());
  }

  // Nothing below fails.
  std::size_t count = added.size();
  for (auto own = writes_.lower_bound(from); with_own_writes && own != writes_.end() && own->first < to; ++own) {
    count += own->second.is_present() ? 1 : 0;
    size.bytes -= own->second.bytes().size();
    own->second = SharedValue();
  }
  writes_.merge(added);
  transaction_.size = size;
  ++edits_;
  return count;
}

template <NodeLayout Layout>
bool TransactionPart<Layout>::has_read() const noexcept {
  return !keys_read_.empty() || !scans_.empty() || std::ranges::any_of(erased_, &Erased::is_asked);
}

template <NodeLayout Layout>
bool TransactionPart<Layout>::has_unasked_range() const noexcept {
  return std::ranges::any_of(erased_, [](const Erased& erased) { return erased.is_range && !erased.is_asked; });
}

/// The write buffer comes first, since a write is in the history before it leaves that.
template <NodeLayout Layout>
bool TransactionPart<Layout>::is_unchanged(const ListedSnapshot& since, std::uint32_t holder,
                                           bool with_unasked_ranges) const noexcept {
  const UndoTree& tree = engine().undo_tree();
  const IndexBuffer* buffered = engine().own_buffer();
  if (buffered != nullptr && buffered->newest() <= since.logged) buffered = nullptr;
  const auto record_stands = [&](const UndoRecord& newest) { return !newest.has_changed_since(since.time, holder); };
  const auto key_stands = [&](Key key) {
    const KeyBytes bytes(key);
    if (buffered != nullptr && engine().buffer()->filter().may_hold(engine().hash_of(key))) {
      const std::optional<Logged> write = buffered->find(bytes.view(), engine().hash_of(key));
      if (write && write->record->sequence > since.logged) return false;
    }
    const UndoRecord* const newest = tree.find(bytes.view());
    return newest == nullptr || record_stands(*newest);
  };
  const auto interval_stands = [&](const KeyInterval& keys) {
    return (buffered == nullptr || !buffered->has_write_after(since.logged, keys)) &&
           tree.for_each(keys, true, since.time, record_stands);
  };
  const auto erased_stands = [&](const Erased& erased) {
    return !(erased.is_asked || (erased.is_range && with_unasked_ranges)) || interval_stands(erased.keys);
  };
  return std::ranges::all_of(keys_read_, key_stands) && std::ranges::all_of(scans_, interval_stands) &&
         std::ranges::all_of(erased_, erased_stands);
}

template <NodeLayout Layout>
bool TransactionPart<Layout>::has_rival() const noexcept {
  const UndoTree& tree = engine().undo_tree();
  return !tree.is_empty() && std::ranges::any_of(sorted_, [&](const Write<Layout>& write) {
    const UndoRecord* const newest = tree.find(KeyBytes(write.key()).view());
    return newest != nullptr && newest->is_held();
  });
}

template <NodeLayout Layout>
void TransactionPart<Layout>::forget() noexcept {
  writes_.clear();
  keys_read_.clear();
  scans_.clear();
  erased_.clear();
}

}  // namespace pmtree::detail
