#include "pmtree/detail/storage/atomic_update.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/seals.hpp"

namespace pmtree::detail {
namespace {

std::uint64_t address_of(const void* pointer) noexcept { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

AtomicUpdate::~AtomicUpdate() {
  if (has_retired_) storage_.heap().reclaim_if_due();  // By now the caller has let go of its nodes.
  if (applied_) return;
  for (const Allocation& allocation : allocated_.items()) {
    if (!allocation.adopted) storage_.heap().release(allocation.key);
  }
}

Block AtomicUpdate::allocate(Layer layer, std::size_t bytes, std::size_t written) {
  PMTREE_ASSERT(!writer_, "a prepared update does not grow");
  allocated_.make_room();
  const Block block = storage_.heap().reserve(layer, bytes, numa_node_);
  allocated_.add({block.ref, block.kind, written});
  storage_.verified().add_new(block);
  // On a disk a system call fills an overflow block, which gains nothing from this.
  if (layer != Layer::overflow || !storage_.writes_in_bulk())
    prefetch(&storage_.at<char>(block.ref), std::min<std::size_t>(written, 4096));
  const ChunkEntry& entry = storage_.pools().entry_of(block.ref);
  prefetch(&entry);
  prefetch(&entry.allocated[static_cast<std::uint32_t>(block.ref % kChunkBytes) / block.kind.block_bytes / 64]);
  return block;
}

std::optional<Ref> AtomicUpdate::allocate_run(std::size_t chunks) {
  PMTREE_ASSERT(!writer_, "a prepared update does not grow");
  const std::optional<Ref> first = storage_.heap().reserve_run(chunks);
  std::size_t added = 0;
  try {
    for (; first && added < chunks; ++added) {
      allocated_.add({*first + added * kChunkBytes, {Layer::overflow, kChunkBytes}, kChunkBytes});
    }
  } catch (...) {
    for (; added < chunks; ++added) storage_.heap().release(*first + added * kChunkBytes);
    throw;
  }
  return first;
}

void AtomicUpdate::adopt(Block block) {
  PMTREE_ASSERT(!writer_, "a prepared update does not grow");
  allocated_.add({.key = block.ref, .kind = block.kind, .written = 0, .adopted = true});
}

void AtomicUpdate::free(Ref block, Layer layer, bool continues) {
  PMTREE_ASSERT(!writer_, "a prepared update does not grow");
  // Before the bit is cleared, or the heap would take the block for free while readers use it.
  storage_.heap().load();
  if (storage_.block_bytes(block, layer) != 0) {
    storage_.pools().touch(block);
  } else if (Allocation* const own = allocated_.find(block)) {
    // It is retired like any other, since a step may link it from a block that readers are still inside.
    own->freed_again = frees_own_ = true;
  } else {
    storage_.fail_at(block, "a block that is in use is not allocated");
  }
  if (freed_.empty()) freed_.emplace_back();
  freed_.front().blocks.push_back(block | (continues ? RetiredBlocks::kContinues : 0));
}

void AtomicUpdate::set(Ref block, Word& word, std::uint64_t value) {
  // The media may hold anything in a new block or an unreachable word, so neither could serve as evidence of a commit.
  if (is_new(block)) {
    word.store(value);
  } else if (const Unreachable* const direct = unreachable_.find(address_of(&word))) {
    word.store(value);
    flush(direct->site, &word, sizeof word);
  } else if (Change* const earlier = changes_.find(address_of(&word))) {
    earlier->value = value;
  } else {
    PMTREE_ASSERT(!writer_, "a prepared update does not grow");
    storage_.pools().touch(block);
    changes_.add({address_of(&word), storage_.ref_within(block, &word), value, word.load()});
  }
}

std::uint64_t AtomicUpdate::get(const Word& word) const noexcept {
  const Change* const change = changes_.find(address_of(&word));
  return change != nullptr ? change->value : word.load();
}

void AtomicUpdate::set_unreachable(Site site, Ref block, Word& word, std::uint64_t value) {
  storage_.pools().touch(block);
  if (unreachable_.find(address_of(&word)) == nullptr) unreachable_.add({address_of(&word), site});
  word.store(value);
  flush(site, &word, sizeof word);
}

void AtomicUpdate::flush(Site site, const void* address, std::size_t bytes) noexcept {
  storage_.persistence().flush(site, address, bytes);
  flushed_ = true;
}

std::size_t AtomicUpdate::record_words() const noexcept {
  const std::size_t for_blocks = 2 * allocated_.items().size() + (freed_.empty() ? 0 : freed_.front().blocks.size());
  return 2 * changes_.items().size() + for_blocks + (for_blocks != 0 && storage_.has_all_checksums() ? 2 : 0);
}

void AtomicUpdate::prepare() {
  if (writer_) return;
  steps_.reserve(record_words());
  writer_.emplace(storage_.redo_log(), record_words());
}

void AtomicUpdate::encode_steps() noexcept {
  for (const Change& change : changes_.items()) {
    if (change.before == change.value) continue;
    steps_.insert(steps_.end(), {step_word(Step::set, change.ref), change.value});
  }
  for (const Allocation& allocation : allocated_.items()) {
    if (allocation.freed_again) continue;
    steps_.insert(steps_.end(), {step_word(Step::allocate, allocation.key), allocation.kind.bits()});
  }
  if (freed_.empty()) return;
  for (const Ref freed : freed_.front().blocks) {
    const Ref block = freed & ~RetiredBlocks::kContinues;
    if (!frees_own_ || !is_new(block)) steps_.push_back(step_word(Step::free, block));
  }
}

void AtomicUpdate::encode_table_sum() noexcept {
  const PoolSet& pools = storage_.pools();
  std::uint64_t gain = 0;
  for_each_step(steps_, [&](Step step, Ref ref, std::uint64_t operand) {
    if (step == Step::allocate) gain += weight_of(*pools.place_of(ref, ChunkKind::from_bits(operand)));
    if (step == Step::free) gain -= weight_of(*pools.place_of(ref));
    return true;
  });
  if (gain == 0) return;
  const Ref sum = writer_->table_sum();
  steps_.insert(steps_.end(), {step_word(Step::set, sum), storage_.at<Word>(sum).load() + gain});
}

bool AtomicUpdate::needs_record() const noexcept {
  return steps_.size() != 2 || static_cast<Step>(steps_.front() & 7) != Step::set;
}

void AtomicUpdate::stage() {
  prepare();
  const Persistence& persistence = storage_.persistence();
  for (const Allocation& allocation : allocated_.items()) {
    if (!allocation.freed_again && !allocation.adopted)
      flush(Site::new_block, &storage_.at<char>(allocation.key), allocation.written);
  }
  encode_steps();
  if (storage_.has_all_checksums()) encode_table_sum();
  if (steps_.empty()) return;
  if (needs_record()) return writer_->stage(steps_);
  if (flushed_) persistence.fence(Site::staged_word);
  writer_->note(steps_.front());
  persistence.reached(Moment::prepared);
}

void AtomicUpdate::commit_unseen() {
  const Allocation& first = *std::ranges::find(allocated_.items(), false, &Allocation::freed_again);
  apply_steps(storage_.pools(), storage_.persistence(),
              std::array{step_word(Step::allocate, first.key), first.kind.bits()});
  applied_ = true;
  const Word& bits = storage_.pools().place_of(first.key)->bitmap_word();
  storage_.persistence().persist(Site::unseen_commit, &bits, sizeof bits);
}

void AtomicUpdate::apply() noexcept {
  apply_steps(storage_.pools(), storage_.persistence(), steps_);
  applied_ = true;
}

void AtomicUpdate::retire_freed() noexcept {
  if (!freed_.empty() && !std::exchange(has_retired_, true)) storage_.heap().retire(std::move(freed_));
}

void AtomicUpdate::finish(const Epochs::Pin* pin) {
  // Retiring takes a lock, which would wait for the last fence. The pin keeps the blocks from reuse until after that.
  if (pin != nullptr && !storage_.persistence().syncs_files()) retire_freed();
  if (!steps_.empty() && needs_record()) {
    writer_->finish(steps_);
  } else if (!steps_.empty()) {
    storage_.persistence().persist(Site::single_word, &storage_.at<Word>(steps_.front()), sizeof(Word));
  }
  writer_.reset();
  retire_freed();
  storage_.persistence().reached(Moment::committed);
}

}  // namespace pmtree::detail
