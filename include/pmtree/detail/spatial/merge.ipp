// Many writes in one atomic update. The nodes that they change are copied, with all above them, and the root is
// swapped.
#include "pmtree/detail/spatial/draft.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"

namespace pmtree::detail::spatial {

Record Tree::checked_record(std::string_view key) const {
  if (!is_entry_key(*space_, key)) storage_.fail_at(root_ref(), "the write log has a damaged entry of an R-tree");
  return record_in(key);
}

Tree::Merged Tree::merge(AtomicUpdate& update, std::span<const Copies> writes, std::size_t most_nodes) {
  storage_.health().require_writable();
  Merged merged;
  Draft draft(*this);
  for (; merged.writes < writes.size() && (merged.writes == 0 || draft.nodes() < most_nodes); ++merged.writes) {
    const auto [key, wanted] = writes[merged.writes];
    const Record record = checked_record(key);
    const std::uint64_t before = copies_of(record.data());
    for (std::uint64_t copies = before; copies < wanted; ++copies) draft.insert(record.data());
    for (std::uint64_t copies = before; copies > wanted; --copies) {
      if (!draft.erase(record.data())) storage_.fail_at(root_ref(), "a box does not cover an entry below it");
    }
    merged.entries += static_cast<std::int64_t>(wanted - before);
  }
  if (draft.nodes() == 0) return merged;

  const Link root = draft.store([&](unsigned level, std::span<const std::uint64_t> records, std::uint64_t* entry) {
    build(update, level, records, entry);
    ++merged.nodes;
  });
  set_root_word(update, root_ref() + offsetof(Anchor, root), root);
  for (const Ref ref : draft.copied()) {
    update.free(ref, Layer::data);
    update.set(ref, storage_.at<Node>(ref).retired, 1);
    update.set(ref, storage_.at<Node>(ref).birth, Node::kGone);
    --merged.nodes;
  }
  return merged;
}

void Tree::count_in(Participant& self, OwnCounter& count, const Merged& merged) noexcept {
  count.add(merged.entries);
  (merged.nodes > 0 ? self.splits : self.merges).add(std::abs(merged.nodes));
}

void Tree::lock_anchor() {
  while (!storage_.try_lock(root_ref(), anchor().lock, unlocked_version(root_ref()))) cpu_relax();
}

void Tree::unlock_anchor() noexcept { storage_.unlock(anchor().lock, anchor().lock.peek()); }

std::size_t Tree::drain(Participant& self, std::span<const Copies> writes, std::size_t& most_nodes) {
  OwnCounter& count = entries().own();
  // Copies need room until the originals are freed, and fewer need less. An erase in place needs none.
  for (; most_nodes != 0; most_nodes /= 8) {
    try {
      AtomicUpdate update(storage_);
      const Merged merged = merge(update, writes, most_nodes);
      update.stage();
      update.apply();
      count_in(self, count, merged);
      update.finish();
      return merged.writes;
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
    }
  }
  const Record record = checked_record(writes.front().key);
  std::uint64_t copies = copies_of(record.data());
  for (; copies < writes.front().copies; ++copies) insert(self, record.data());
  for (; copies > writes.front().copies; --copies) erase(self, record.data());
  return 1;
}

}  // namespace pmtree::detail::spatial
