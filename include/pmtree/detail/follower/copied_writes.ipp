#include "pmtree/detail/follower/copied_writes.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kFirstSlots = 1024;

std::uint64_t hash_of(Owner owner, std::string_view key) noexcept {
  return (hash_bytes(key.data(), key.size()) ^ mix(owner)) >> 32;
}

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

std::pair<std::size_t, std::uint64_t> CopiedWrites::probe(const Slots& slots, std::uint64_t hash, Owner owner,
                                                          std::string_view key) const noexcept {
  const std::size_t mask = slots.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const std::uint64_t slot = slots[at].load();
    if (slot == 0) return {at, slot};
    if (slot >> 32 != hash) continue;
    const LogRecord& record = *write_in(slot).record;
    if (record.owner() == owner && record.key() == key) return {at, slot};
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

void CopiedWrites::add(const Logged& write) {
  if (4 * keys_ >= 3 * all_slots_.back()->size()) grow();
  auto& record = *reinterpret_cast<LogRecord*>(room().data());
  if (write.erase) record.flags |= LogRecord::kErase;  // It may have been revoked.
  const std::uint64_t hash = hash_of(record.owner(), record.key());
  Slots& slots = *all_slots_.back();
  const auto [at, old] = probe(slots, hash, record.owner(), record.key());
  keys_ += old == 0 ? 1 : 0;
  slots[at].store(hash << 32 | (used_ / 8 + 1));
  used_ += round_up(record.unpadded_bytes(), 8);
  last_.store(record.sequence, std::memory_order_relaxed);
}

std::optional<Logged> CopiedWrites::find(Owner owner, std::string_view key) const noexcept {
  const std::uint64_t slot = probe(*slots_.load(std::memory_order_acquire), hash_of(owner, key), owner, key).second;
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
