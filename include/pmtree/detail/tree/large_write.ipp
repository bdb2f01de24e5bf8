// The put of one value that takes an overflow block, into a node with a free slot. It is the atomic update that
// Restructure would make, in the same three fences. But its few steps are known, so it needs no lists, and it can start
// all of its cache misses at once.
#include <array>

#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {
namespace {

/// A longer value is better copied before its node is locked.
constexpr std::size_t kMostCopiedUnderLock = std::size_t{8} << 10;

/// Whether freeing the trusted chain, if there is one, takes more than one step. That is for the general path.
bool has_more_blocks(const Storage& storage, Ref chain) {
  return chain != 0 && storage.at<OverflowPiece>(chain).next() != 0;
}

/// Starts the cache misses that freeing a value's block will take in the store. The heap may not be loaded yet.
void prefetch_to_free(const Storage& storage, Ref chain) noexcept {
  prefetch(&storage.at<char>(chain));
  prefetch(&storage.pools().entry_of(chain), 2 * kLineBytes);
}

}  // namespace

template <NodeLayout Layout>
KeptHint Tree<Layout>::look_ahead(Participant& self, Key key) {
  const LookupKey lookup(key);
  const Epochs::Pin pin(storage_.epochs(), self);
  const Ref ref = hint_to_write(self, lookup, 0);
  const Node& node = storage_.at<Node>(ref);
  const Version seen = node.lock.peek();
  const unsigned slot = seen.locked() ? kNoSlot : Layout::find(storage_, node, lookup, seen);
  if (const Ref chain = slot != kNoSlot ? Layout::chain(node, slot) : 0; chain != 0 && node.lock.validate(seen))
    prefetch_to_free(storage_, chain);
  return {pin.epoch(), ref};
}

template <NodeLayout Layout>
auto Tree<Layout>::put_large([[maybe_unused]] Participant& self, [[maybe_unused]] const Write<Layout>& write,
                             [[maybe_unused]] const Condition<Layout>& condition, [[maybe_unused]] KeptHint kept)
    -> Outcome {
  if constexpr (Layout::kFixedSize) {
    return Outcome::needs_atomic_update;
  } else {
    const auto [key, value, given_chain] = write.record;
    if (write.erase || given_chain != 0 || key.size() >= Layout::kOverflows || value.size() < Layout::kOverflows ||
        value.size() > kMostCopiedUnderLock || storage_.writes_in_bulk()) {
      return Outcome::needs_atomic_update;
    }
    Heap& heap = storage_.heap();
    const PoolSet& pools = storage_.pools();
    const Persistence& persistence = storage_.persistence();
    const std::size_t bytes = sizeof(OverflowPiece) + value.size();
    std::list<RetiredBlocks> retired;
    OwnCounter& count = entries().own();
    Block block = {0, {Layer::overflow, 0}};
    try {
      block = heap.reserve(Layer::overflow, bytes);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
      return Outcome::needs_atomic_update;  // That waits for the space which others are holding up.
    }
    bool is_linked = false;
    const AtExit tidy([&] { is_linked ? heap.reclaim_if_due() : heap.release(block.ref); });
    storage_.redo_log().prefetch_own_lane();
    prefetch(&pools.entry_of(block.ref), 2 * kLineBytes);

    const LookupKey lookup(key);
    const Epochs::Pin pin(storage_.epochs(), self);
    const Ref ref = walk(self, kept.epoch == storage_.epochs().current() ? kept.node : hint(self, lookup), key);
    Node& node = node_at(ref);
    const Version seen = await_version(ref);
    if (!storage_.try_lock(ref, node.lock, seen)) return Outcome::needs_atomic_update;
    const Unlocker unlocker(storage_, node.lock);
    persistence.reached(Moment::locked);
    const unsigned old = Layout::find(storage_, node, lookup, node.lock.peek());
    if (old == kNoSlot && !Layout::covers(storage_, node, key)) return Outcome::needs_atomic_update;
    if (condition.rules_out(old != kNoSlot) ||
        (condition.kind == condition.equal && !Layout::value_equals(storage_, node, old, condition.expected))) {
      return Outcome::refused;
    }
    const Ref old_chain = old != kNoSlot ? Layout::chain(node, old) : 0;
    if (old != kNoSlot && old_chain == 0) return Outcome::needs_atomic_update;  // The node may become oversized.
    if (old_chain != 0) {
      prefetch_to_free(storage_, old_chain);
      heap.prefetch_to_retire(old_chain);
      retired.emplace_back().blocks.push_back(old_chain);
    }
    const std::uint64_t bitmap = node.bitmap.load();
    const unsigned slot = Layout::place(node, bitmap, lookup, {key, {}, block.ref});
    if (slot == kNoSlot) return Outcome::needs_atomic_update;
    const std::uint64_t after = (bitmap | bit(slot)) & ~slot_bit(old);
    const bool filled = Layout::is_full(node, after);
    storage_.verified().add_new(block);
    if (old_chain != 0) {
      static_cast<void>(trusted_chain(storage_, old_chain));
      // Recovery would take the freeing of a block that is not allocated for a step that has been applied.
      if (storage_.block_bytes(old_chain, Layer::overflow) == 0) return Outcome::needs_atomic_update;
      pools.touch(old_chain);
    }
    // A commit point has the last word, and may wait, which the holder of a lane must not.
    if (condition.point != nullptr && has_more_blocks(storage_, old_chain)) return Outcome::needs_atomic_update;
    if (condition.is_vetoed()) return Outcome::refused;

    std::array<std::uint64_t, 7> words;
    std::size_t size = 0;
    const auto add_step = [&](Step step, Ref target, std::uint64_t operand) {
      words[size++] = step_word(step, target);
      if (step != Step::free) words[size++] = operand;
    };
    if (node.intent.load() != 0) add_step(Step::set, storage_.ref_within(ref, &node.intent), 0);
    add_step(Step::set, storage_.ref_within(ref, &node.bitmap), after);
    add_step(Step::allocate, block.ref, block.kind.bits());
    if (old_chain != 0) add_step(Step::free, old_chain, 0);
    const std::span<const std::uint64_t> steps(words.data(), size);

    RedoLog::Writer record(storage_.redo_log(), size);
    Layout::flush_slot(persistence, node, slot);
    const OverflowPiece header = first_piece(0, 0, value.size());
    persistence.fill(Site::large_value, &storage_.at<char>(block.ref),
                     {reinterpret_cast<const char*>(&header), sizeof header}, value);
    record.stage(steps);
    // The old value's header has arrived during that fence. A record commits nothing until a step is applied.
    if (has_more_blocks(storage_, old_chain)) {
      record.finish({});
      return Outcome::needs_atomic_update;
    }
    apply_steps(pools, persistence, steps);
    is_linked = true;
    count.add(old == kNoSlot ? 1 : 0);
    if (old_chain != 0) heap.retire(std::move(retired));  // The pin keeps it from reuse until the record is cleared.
    record.finish(steps);
    persistence.reached(Moment::committed);
    return filled ? Outcome::filled : Outcome::written;
  }
}

}  // namespace pmtree::detail
