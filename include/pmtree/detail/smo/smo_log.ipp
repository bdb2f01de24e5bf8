#include "pmtree/detail/smo/smo_log.hpp"

#include <algorithm>
#include <vector>

#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

std::size_t entries_for(std::size_t nodes) noexcept {
  return (nodes + SmoEntry::kMostListed - 1) / SmoEntry::kMostListed;
}

Ref write_list(AtomicUpdate& update, std::span<const Ref> nodes) {
  const Ref block = update.allocate(Layer::log, sizeof(Ref) + nodes.size_bytes()).ref;
  Ref* const list = &update.storage().at<Ref>(block);
  list[0] = nodes.size();
  std::copy(nodes.begin(), nodes.end(), list + 1);
  return block;
}

constexpr std::string_view kIsDamaged = "the log of structural changes is damaged";

/// An entry that is lost would leave an ART with a pointer to a node that is no longer kept up. Format 1 has no guards.
void require_sound_numbers(const Storage& storage, const TreeRoot& root) {
  const auto require = [&](const SmoEntry::Number& number) {
    const Checksum guard = number.guard(storage.ref_within(Storage::kClientRoot, &number));
    if (guard == Checksum::wrong || (guard == Checksum::absent && number.load() != 0 && storage.has_all_checksums())) {
      storage.fail_at(Storage::kClientRoot, kIsDamaged);
    }
  };
  require(root.replayed);
  for (const auto& lane : root.logs) {
    for (const SmoEntry& entry : lane) require(entry.sequence);
  }
}

}  // namespace

SmoLog::SmoLog(Storage& storage) : storage_(storage), root_(tree_root(storage)), replayed_(root_.replayed.load()) {
  if (storage.is_read_only()) return;
  if (!storage.sealed()) require_sound_numbers(storage, root_);
  for (std::size_t lane = 0; lane < kSmoLanes; ++lane) {
    const auto& entries = root_.logs[lane];
    const auto* const newest =
        std::ranges::max_element(entries, {}, [](const SmoEntry& entry) { return entry.sequence.load(); });
    if (newest->sequence.load() > replayed_) cursors_[lane] = static_cast<std::size_t>(newest - entries.data()) + 1;
  }
  std::vector<const SmoEntry*> found = unreplayed();
  std::sort(found.begin(), found.end(), [](auto* a, auto* b) { return a->sequence.load() < b->sequence.load(); });
  const std::uint64_t last = found.empty() ? replayed_.load() : found.back()->sequence.load();
  if (last >= bit(47)) storage.fail_at(Storage::kClientRoot, kIsDamaged);
  next_sequence_ = last + 1;
  head_ = next_sequence_ - found.size();
  for (std::size_t at = 0; at < found.size(); ++at) queue_[(head_ + at) % kCapacity] = found[at];
}

std::vector<const SmoEntry*> SmoLog::unreplayed() const {
  std::vector<const SmoEntry*> found;
  const std::uint64_t replayed = root_.replayed.load();
  for (const auto& lane : root_.logs) {
    for (const SmoEntry& entry : lane) {
      if (entry.sequence.load() > replayed) found.push_back(&entry);
    }
  }
  return found;
}

SmoEntry& SmoLog::Writer::entry(std::size_t ahead) const noexcept {
  return log_.root_.logs[claim_.index()][(log_.cursors_[claim_.index()] + ahead) % kSmoLaneEntries];
}

bool SmoLog::Writer::has_room(std::size_t nodes) const noexcept {
  const std::uint64_t replayed = log_.replayed_.load(std::memory_order_acquire);
  for (std::size_t ahead = 0; ahead < std::min(entries_for(nodes), kSmoLaneEntries); ++ahead) {
    if (entry(ahead).sequence.load() > replayed) return false;
  }
  return true;
}

void SmoLog::Writer::record(AtomicUpdate& update, std::span<const Ref> nodes) {
  const std::size_t count = entries_for(nodes.size());
  if (count > kSmoLaneEntries) {
    fail(Errc::too_large, log_.storage_.path(), "one batch would add or remove more than a million nodes",
         "split the batch");
  }
  PMTREE_ASSERT(has_room(nodes.size()), "an entry of the SMO log is replayed before it is reused");
  for (std::size_t ahead = 0; ahead < count; ++ahead) {
    const std::span<const Ref> part = nodes.first(std::min(nodes.size(), SmoEntry::kMostListed));
    nodes = nodes.subspan(part.size());
    SmoEntry& own = entry(ahead);
    own.nodes = {};
    if (part.size() <= own.nodes.size()) {
      std::copy(part.begin(), part.end(), own.nodes.begin());
    } else {
      own.nodes[0] = write_list(update, part) | SmoEntry::kList;
    }
    update.set(Storage::kClientRoot, own.sequence, 0);
    update.flush(Site::log_entry, &own, sizeof own);
  }
  // A number that was taken and never published would stall replay, so all that can fail comes first.
  update.prepare();
  if (count == 0) return;
  first_ = log_.next_sequence_.fetch_add(count);
  for (std::size_t ahead = 0; ahead < count; ++ahead)
    update.set(Storage::kClientRoot, entry(ahead).sequence, first_ + ahead);
  recorded_ = count;
}

void SmoLog::Writer::publish() noexcept {
  for (std::size_t ahead = 0; ahead < recorded_; ++ahead) {
    log_.queue_[(first_ + ahead) % kCapacity].store(&entry(ahead));
  }
  log_.cursors_[claim_.index()] += recorded_;
}

const SmoEntry* SmoLog::pending(std::size_t ahead) const noexcept {
  return ahead < kCapacity ? queue_[(head_.load() + ahead) % kCapacity].load() : nullptr;
}

void SmoLog::consume(std::size_t count) noexcept {
  for (std::size_t ahead = 0; ahead < count; ++ahead)
    queue_[(head_ + ahead) % kCapacity].store(nullptr, std::memory_order_relaxed);
  head_ += count;
  replayed_.store(root_.replayed.load(), std::memory_order_release);
}

std::span<const Ref> SmoLog::nodes_of(const SmoEntry& entry) const {
  if ((entry.nodes[0] & SmoEntry::kList) == 0)
    return {entry.nodes.begin(), std::find(entry.nodes.begin(), entry.nodes.end(), 0)};
  const Ref block = entry.nodes[0] & ~SmoEntry::kList;
  const std::size_t words = storage_.block_bytes(block, Layer::log) / sizeof(Ref);
  const std::uint64_t count = words != 0 ? storage_.at<Word>(block).load() : 0;
  if (count >= words) storage_.fail_at(block, "the log of structural changes is damaged");
  return {&storage_.at<Ref>(block) + 1, count};
}

std::uint64_t SmoLog::lag() const noexcept {
  const std::uint64_t head = head_.load();
  return next_sequence_.load() - head;
}

}  // namespace pmtree::detail
