#include "pmtree/detail/follower/copied_writes.hpp"

#include <algorithm>

namespace pmtree::detail {
namespace {

constexpr std::size_t kFirstSlots = 1024;

}  // namespace

CopiedWrites::CopiedWrites(Sequence first, std::size_t log_bytes, const Environment& environment)
    : first_(first),
      last_(first - 1),
      capacity_(log_bytes),
      records_(std::make_unique_for_overwrite<std::byte[]>(log_bytes)),
      shared_(0, records_.get(), last_, environment) {
  slots_ = all_slots_.emplace_back(std::make_unique<Slots>(kFirstSlots)).get();
}

Logged CopiedWrites::write_at(std::size_t offset) const noexcept {
  const auto* const record = reinterpret_cast<const LogRecord*>(records_.get() + offset);
  return {record, (record->flags & LogRecord::kErase) != 0};
}

Logged CopiedWrites::write_in(std::uint64_t slot) const noexcept { return write_at((slot % bit(32) - 1) * 8); }

bool CopiedWrites::holds(std::uint64_t slot, Owner owner, std::string_view key) const noexcept {
  const LogRecord& record = *write_in(slot).record;
  return record.owner() == owner && record.key() == key;
}

inline std::pair<std::size_t, std::uint64_t> CopiedWrites::probe(const Slots& slots, std::uint64_t hash, Owner owner,
                                                                 std::string_view key) const noexcept {
  const std::size_t mask = slots.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const std::uint64_t slot = slots[at].load();
    if (slot == 0 || (slot >> 32 == hash && holds(slot, owner, key))) return {at, slot};
  }
}

void CopiedWrites::grow() {
  const Slots& old = *all_slots_.back();
  Slots& larger = *all_slots_.emplace_back(std::make_unique<Slots>(4 * old.size()));
  for (const Word& word : old) {
    if (word.load() == 0) continue;
    std::size_t at = word.load() >> 32;
    while (larger[at & (larger.size() - 1)].load() != 0) ++at;
    larger[at & (larger.size() - 1)].store(word.load());
  }
  slots_.store(&larger, std::memory_order_release);
}

void CopiedWrites::enter(std::uint64_t slot) noexcept {
  const LogRecord& record = *write_in(slot).record;
  Slots& slots = *all_slots_.back();
  const auto [at, old] = probe(slots, slot >> 32, record.owner(), record.key());
  keys_ += old == 0 ? 1 : 0;
  slots[at].store(slot);
}

void CopiedWrites::add(const Logged& write) {
  if (4 * keys_ >= 3 * all_slots_.back()->size()) grow();
  auto& record = *reinterpret_cast<LogRecord*>(room().data());
  if (write.erase) record.flags |= LogRecord::kErase;  // It may have been revoked.
  const Key key(record.owner(), record.key());
  prefetch_for(key);
  if (const std::uint64_t halfway = queue_[(added_ + queue_.size() / 2) % queue_.size()]) {
    const std::uint64_t old = home_of(halfway >> 32).load();
    if (old != 0 && old >> 32 == halfway >> 32) prefetch(write_in(old).record, 2 * kLineBytes);
  }
  if (const std::uint64_t oldest = std::exchange(queue_[added_++ % queue_.size()], key.hash << 32 | (used_ / 8 + 1)))
    enter(oldest);
  used_ += round_up(record.unpadded_bytes(), 8);
  last_.store(record.sequence, std::memory_order_relaxed);
}

void CopiedWrites::flush() noexcept {
  for (std::size_t age = 0; age < queue_.size(); ++age) {
    if (const std::uint64_t slot = std::exchange(queue_[(added_ + age) % queue_.size()], 0)) enter(slot);
  }
}

std::optional<Logged> CopiedWrites::find(const Key& key) const noexcept {
  const std::uint64_t slot = probe(*slots_.load(std::memory_order_acquire), key.hash, key.owner, key.bytes).second;
  return slot != 0 ? std::optional(write_in(slot)) : std::nullopt;
}

const Memtable* CopiedWrites::sorted(Owner owner) {
  while (sorted_bytes_ < used_) {
    const Logged write = write_at(sorted_bytes_);
    Memtable& memtable = memtables_.try_emplace(write.record->owner(), shared_).first->second;
    shared_.arena.reserve(memtable.make_room(1));
    memtable.add(write, 0, true);  // Only its `find` needs a hash.
    sorted_bytes_ += round_up(write.record->unpadded_bytes(), 8);
  }
  const auto found = memtables_.find(owner);
  return found != memtables_.end() ? &found->second : nullptr;
}

}  // namespace pmtree::detail
