// A small batch that only overwrites words, as a transfer does. It is the atomic update that Restructure would make, in
// the same three fences. But it changes no structure, so it needs no lists and no lane of the SMO log.
#include <algorithm>
#include <array>
#include <optional>

#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
bool Tree<Layout>::try_to_overwrite([[maybe_unused]] Participant& self,
                                    [[maybe_unused]] std::span<const Write<Layout>> writes,
                                    [[maybe_unused]] CommitPoint* point) {
  if constexpr (!Layout::kFixedSize) {
    return false;
  } else {
    constexpr std::size_t kMostWrites = 8;
    if (writes.size() > kMostWrites || (state() & ~kUnverified) != 0 ||
        std::ranges::any_of(writes, &Write<Layout>::erase))
      return false;
    const Persistence& persistence = storage_.persistence();
    storage_.redo_log().prefetch_own_lane();
    const Epochs::Pin pin(storage_.epochs(), self);
    std::array<Ref, kMostWrites> refs;
    for (std::size_t at = 0; at < writes.size(); ++at)
      refs[at] = hint_to_write(self, LookupKey(writes[at].key()), state());

    // It waits for no lock, so a hint that is out of order can do no harm.
    std::array<std::optional<Unlocker>, kMostWrites> locks;
    std::array<std::uint64_t, 2 * kMostWrites> words;
    std::size_t size = 0;
    for (std::size_t at = 0; at < writes.size(); ++at) {
      Node& node = storage_.at<Node>(refs[at]);
      const Version seen = node.lock.peek();
      const unsigned slot = Layout::find(node, LookupKey(writes[at].key()));
      if (slot == kNoSlot || SlotIntent(node.intent.load()).covers(slot)) return false;
      if (at == 0 || refs[at] != refs[at - 1]) {
        if (seen.locked() || !storage_.try_lock(refs[at], node.lock, seen)) return false;
        locks[at].emplace(storage_, node.lock);
        persistence.reached(Moment::locked);
      }
      const Word& value = node.slots[slot].value;
      if (value.load() == writes[at].record.value) continue;  // Every step must alter its word.
      words[size++] = step_word(Step::set, storage_.ref_within(refs[at], &value));
      words[size++] = writes[at].record.value;
    }
    if ((point != nullptr && !point->reached_under_locks()) || size == 0) return true;

    const std::span<const std::uint64_t> steps(words.data(), size);
    RedoLog::Writer record(storage_.redo_log(), size);
    record.stage(steps);
    apply_steps(storage_.pools(), persistence, steps);
    record.finish(steps);
    persistence.reached(Moment::committed);
    return true;
  }
}

}  // namespace pmtree::detail
