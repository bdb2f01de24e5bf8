#include "pmtree/detail/engine/buffered_entries.hpp"

#include <algorithm>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"

namespace pmtree::detail {

std::unique_lock<std::shared_mutex> BufferedEntries::lock_to_write() {
  if (std::unique_lock lock(mutex_, std::try_to_lock); lock) return lock;
  ++waiting_;
  std::unique_lock lock(mutex_);
  --waiting_;
  return lock;
}

std::shared_lock<std::shared_mutex> BufferedEntries::lock_to_read() {
  for (Backoff backoff; waiting_ != 0;) backoff.wait();
  std::shared_lock lock(mutex_);
  if (unsettled_.size() <= kMostUnsettled || !can_settle()) return lock;
  lock.unlock();
  {
    const auto alone = lock_to_write();
    settle();
  }
  lock.lock();
  return lock;
}

void BufferedEntries::add(const Write& write) {
  const auto alone = lock_to_write();
  if (added_.size() == added_.capacity()) added_.reserve(2 * added_.size() + 1);
  Unsettled& own = unsettled_.emplace_back();
  own.record = spatial::record_in(write.key);
  own.copies = write.copies;
  own.is_first = write.is_first;
  added_.push_back(&own);
  in_hand_ = added_.size();
  is_empty_.store(false, std::memory_order_relaxed);
}

void BufferedEntries::stamp(Sequence sequence, bool is_logged) noexcept {
  for (Unsettled* const write : added_) {
    write->is_logged = is_logged;
    write->sequence.store(sequence, std::memory_order_release);
  }
}

void BufferedEntries::finish(bool is_made) noexcept {
  if (added_.empty()) return;
  const auto alone = lock_to_write();
  for (; !is_made && !added_.empty(); added_.pop_back()) unsettled_.pop_back();
  added_.clear();
  in_hand_ = 0;
  settle();
}

void BufferedEntries::clear() noexcept {
  if (is_empty()) return;
  const auto alone = lock_to_write();
  unsettled_.clear();
  generations_.clear();
  is_empty_.store(true, std::memory_order_relaxed);
}

std::vector<std::pair<spatial::Record, Sequence>> BufferedEntries::unsynced() {
  std::vector<std::pair<spatial::Record, Sequence>> writes;
  const auto shared = lock_to_read();
  for (const Unsettled& write : unsettled_) {
    if (write.sequence.load() > buffer_.visible().load()) writes.emplace_back(write.record, write.sequence.load());
  }
  return writes;
}

bool BufferedEntries::can_settle() const noexcept {
  return unsettled_.size() > in_hand_ && unsettled_.front().sequence.load() <= buffer_.visible().load();
}

/// Without memory the writes stay where they are, and queries look at each.
void BufferedEntries::settle() noexcept {
  const Sequence drained = buffer_.drained();
  while (!generations_.empty() && generations_.front().last <= drained) generations_.pop_front();
  try {
    for (; can_settle(); unsettled_.pop_front()) {
      if (unsettled_.front().sequence.load() > drained) settle(unsettled_.front(), drained);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// A first write follows another to its entry only after a drain, or after one that went straight to the tree. It
/// then starts a generation, so within one a first write is the oldest.
void BufferedEntries::settle(const Unsettled& write, Sequence drained) {
  const bool is_first = write.is_first && write.is_logged && write.copies == 1;
  if (generations_.empty() || generations_.back().drained_at_start != drained ||
      (is_first && generations_.back().has_direct)) {
    generations_.push_back({spatial::Draft(space_), spatial::Draft(space_), {}, drained});
  }
  Generation& generation = generations_.back();
  if (is_first) {
    generation.firsts.insert(write.record.data());
  } else {
    spatial::Record record = write.record;
    std::uint64_t& id = record[space_.record_words() - 1];
    generation.revisions.push_back({id, write.copies});
    id = generation.revisions.size() - 1;
    generation.revised.insert(record.data());
  }
  generation.last = write.sequence.load();
  generation.has_direct = generation.has_direct || !write.is_logged;
}

void BufferedEntries::gather(spatial::Relation relation, const std::uint64_t* box, spatial::Recounts& recounts) {
  const auto shared = lock_to_read();
  const Sequence visible = buffer_.visible().load();
  const std::size_t words = space_.record_words();
  std::uint64_t rank = 0;
  for (const Generation& generation : generations_) {
    generation.firsts.search(relation, box,
                             [&](std::span<const std::uint64_t> found) { recounts.add_singles(found, rank); });
    generation.revised.search(relation, box, [&](std::span<const std::uint64_t> found) {
      for (; !found.empty(); found = found.subspan(words)) {
        const std::uint64_t place = found[words - 1];
        spatial::Record record;
        std::copy_n(found.begin(), words, record.begin());
        record[words - 1] = generation.revisions[place].id;
        recounts.add(record.data(), spatial::Recount::to(generation.revisions[place].copies), rank + 1 + place);
      }
    });
    rank += 1 + generation.revisions.size();
  }
  for (const Unsettled& write : unsettled_) {
    if (write.sequence.load(std::memory_order_acquire) > visible) break;
    if (box == nullptr || space_.stands_in(relation, write.record.data(), box))
      recounts.add(write.record.data(), spatial::Recount::to(write.copies), rank);
  }
}

spatial::Distance BufferedEntries::reach_of(const void* point, std::size_t count) {
  const auto shared = lock_to_read();
  spatial::Distance reach = spatial::kInfinitelyFar;
  for (const Generation& generation : generations_) reach = std::min(reach, generation.firsts.reach_of(point, count));
  return reach;
}

}  // namespace pmtree::detail
