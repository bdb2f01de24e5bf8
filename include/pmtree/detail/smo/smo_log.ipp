#include "pmtree/detail/smo/smo_log.hpp"

#include <algorithm>
#include <bitset>
#include <utility>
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

/// So long a replay waits for a writer that is inside its fences. It is a few microseconds.
constexpr unsigned kMostSpins = 256;

constexpr Ref place_in(Ref lane, std::uint64_t position) noexcept {
  return lane + position % kSmoLaneEntries * sizeof(SmoEntry);
}

/// An entry that is lost would leave an ART with a pointer to a node that is no longer kept up. Format 1 has no guards.
Round sound_round(const Storage& storage, Ref place) {
  const auto& stamp = storage.at<SmoEntry::Stamp>(place);
  const Checksum guard = stamp.guard(place);
  const bool lacks_guard = guard == Checksum::absent && stamp.load() != 0 && storage.has_all_checksums();
  if (guard == Checksum::wrong || lacks_guard || stamp.load() >= bit(47)) storage.fail_at(place, kIsDamaged);
  return stamp.load();
}

}  // namespace

SmoLog::SmoLog(Storage& storage)
    : storage_(storage),
      root_(tree_root(storage)),
      lanes_(storage, Storage::kClientRoot + offsetof(TreeRoot, logs),
             Storage::kClientRoot + offsetof(TreeRoot, log_groups)) {
  if (storage.is_read_only()) return;
  round_ = 1 + std::max(sound_round(storage, Storage::kClientRoot + offsetof(TreeRoot, replayed)),
                        sound_round(storage, Storage::kClientRoot + offsetof(TreeRoot, indexed)));
  lanes_.take_over();
  lanes_.for_each([this](Rings::Lane& lane) { take_over(lane); });
}

void SmoLog::take_over(Rings::Lane& lane) {
  const Ref log = lane.log;
  const Round replayed = root_.replayed.load();
  const bool is_verified = storage_.sealed() && storage_.room_at(log) == 0;  // By the root's seal.
  std::bitset<kSmoLaneEntries> is_pending;
  for (std::size_t at = 0; at < kSmoLaneEntries; ++at) {
    const Ref place = place_in(log, at);
    const Round round = is_verified ? storage_.at<SmoEntry>(place).round.load() : sound_round(storage_, place);
    if (round <= replayed) continue;
    is_pending.set(at);
    round_ = std::max(round_.load(), round + 1);
  }
  if (is_pending.none()) return;
  // They are one run, which may go round the end.
  std::size_t first = 0;
  while (first < kSmoLaneEntries && (is_pending[first] || !is_pending[(first + 1) % kSmoLaneEntries])) ++first;
  std::size_t end = ++first + kSmoLaneEntries;
  while (!is_pending[(end - 1) % kSmoLaneEntries]) --end;
  lane.consumed = first;
  lane.published = end;
}

std::vector<const SmoEntry*> SmoLog::unreplayed() const {
  std::vector<const SmoEntry*> found;
  const Round replayed = root_.replayed.load();
  lanes_.for_each_stored([&](Ref lane) {
    for (const SmoEntry& entry : storage_.at<SmoLane>(lane)) {
      if (entry.round.load() > replayed) found.push_back(&entry);
    }
  });
  return found;
}

Ref SmoLog::Writer::place(std::size_t ahead) const noexcept { return place_in(lane_->log, lane_->published + ahead); }

bool SmoLog::Writer::has_room(std::size_t nodes) const noexcept {
  return lane_->published - lane_->consumed + std::min(entries_for(nodes), kSmoLaneEntries) <= kSmoLaneEntries;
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
    auto& own = log_.storage_.at<SmoEntry>(place(ahead));
    own.nodes = {};
    if (part.size() <= own.nodes.size()) {
      std::copy(part.begin(), part.end(), own.nodes.begin());
    } else {
      own.nodes[0] = write_list(update, part) | SmoEntry::kList;
    }
    update.set(place(ahead), own.round, 0);
    update.flush(Site::log_entry, &own, sizeof own);
  }
  // An entry that was stamped and never published would stall replay, so all that can fail comes first.
  update.prepare();
  if (count == 0) return;
  // A replay that ends the round after the second look finds `writing` set.
  Round round = log_.round_;
  for (Round announced = 0; announced != round; round = log_.round_) lane_->writing = announced = round;
  for (std::size_t ahead = 0; ahead < count; ++ahead)
    update.set(place(ahead), log_.storage_.at<SmoEntry>(place(ahead)).round, round);
  recorded_ = count;
}

void SmoLog::Writer::publish() noexcept {
  lane_->published.store(lane_->published + recorded_, std::memory_order_release);
  lane_->writing.store(0, std::memory_order_release);
}

/// Returns the last round, up to `round`, of which the lane has published everything.
Round SmoLog::await_writer(const Ring& ring, Round round, bool waits) const {
  Backoff backoff;
  for (unsigned spins = 0;; ++spins) {
    const Round writing = ring.writing;
    if (writing == 0 || writing > round) return round;
    if (!waits && spins == kMostSpins) return writing - 1;
    if (waits) storage_.health().require_writable();
    waits ? backoff.wait() : cpu_relax();
  }
}

SmoLog::Cut SmoLog::cut(bool waits) {
  Cut cut = {round_++, {}, {}};
  lanes_.for_each([&](const Ring& ring) { cut.last = await_writer(ring, cut.last, waits); });
  const Round replayed = root_.replayed.load();
  lanes_.for_each([&](Rings::Lane& lane) {
    std::uint64_t at = lane.consumed;
    for (const std::uint64_t end = lane.published; at < end; ++at) {
      const Ref place = place_in(lane.log, at);
      const Round round = storage_.at<SmoEntry>(place).round.load();
      if (round > cut.last) break;
      if (round > replayed) cut.entries.push_back(place);
    }
    if (at != lane.consumed) cut.ends.emplace_back(&lane, at);
  });
  return cut;
}

void SmoLog::consume(const Cut& cut) noexcept {
  for (const auto& [ring, end] : cut.ends) ring->consumed.store(end, std::memory_order_release);
}

std::span<const Ref> SmoLog::nodes_of(const SmoEntry& entry) const {
  if ((entry.nodes[0] & SmoEntry::kList) == 0)
    return {entry.nodes.begin(), std::find(entry.nodes.begin(), entry.nodes.end(), 0)};
  const Ref block = entry.nodes[0] & ~SmoEntry::kList;
  const std::size_t words = storage_.block_bytes(block, Layer::log) / sizeof(Ref);
  const std::uint64_t count = words != 0 ? storage_.at<Word>(block).load() : 0;
  if (count >= words) storage_.fail_at(block, kIsDamaged);
  return {&storage_.at<Ref>(block) + 1, count};
}

std::uint64_t SmoLog::lag() noexcept {
  std::uint64_t lag = 0;
  // In this order, an entry that moves on meanwhile is counted twice at worst.
  lanes_.for_each([&](const Ring& ring) {
    lag += ring.writing != 0 ? 1 : 0;
    const std::uint64_t consumed = ring.consumed;
    lag += ring.published - consumed;
  });
  return lag;
}

}  // namespace pmtree::detail
