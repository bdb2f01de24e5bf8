#include "pmtree/detail/storage/redo_log.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

using Steps = std::span<const std::uint64_t>;

/// A record too long for its lane lies in a chain of these, in blocks that are reserved but never allocated. They
/// count only under the lane's checksum.
struct SpillHeader {
  Ref next;
  std::uint64_t words;
};
static_assert(sizeof(SpillHeader) == 16);

constexpr std::size_t kLaneWords = std::tuple_size_v<decltype(RedoLane::steps)>;
constexpr Ref kReserveSpill = kRootOffset + offsetof(Root, reserve_spill);

constexpr std::size_t spill_capacity(std::size_t bytes) { return (bytes - sizeof(SpillHeader)) / 8; }

std::uint64_t checksum_of(Steps steps) noexcept { return hash_bytes(steps.data(), steps.size_bytes()) | 1; }

[[gnu::always_inline]] inline std::optional<BlockPlace> block_of(const PoolSet& pools, Step step, Ref ref,
                                                                 std::uint64_t operand) noexcept {
  if (step == Step::allocate) return pools.place_of(ref, ChunkKind::from_bits(operand));
  return step == Step::free ? pools.place_of(ref) : std::nullopt;
}

/// Kept apart from the stores, since a store into a line that is being written back has to wait for it.
void flush_steps(const PoolSet& pools, const Persistence& persistence, Steps steps) noexcept {
  std::uintptr_t last_line = 0;
  const auto flush = [&](Site site, const Word& word) {
    const std::uintptr_t line = reinterpret_cast<std::uintptr_t>(&word) / kLineBytes;
    if (std::exchange(last_line, line) != line) persistence.flush(site, &word, sizeof word);
  };
  for_each_step(steps, [&](Step step, Ref ref, std::uint64_t operand) {
    if (step == Step::set) {
      flush(Site::applied_word, pools.at<Word>(ref));
      return true;
    }
    const BlockPlace place = *block_of(pools, step, ref, operand);
    if (step == Step::allocate) flush(Site::applied_kind, place.entry().kind);
    flush(Site::applied_block, place.bitmap_word());
    return true;
  });
}

}  // namespace

/// A torn record may say anything, so every pointer and length is checked.
std::optional<std::vector<std::uint64_t>> whole_steps(const RedoLane& lane, std::uint64_t most_words,
                                                      const std::function<bool(Ref, std::span<std::byte>)>& read) {
  const std::uint64_t size = lane.size.load();
  if (lane.checksum.load() == 0 || size > most_words) return std::nullopt;
  std::vector<std::uint64_t> steps;
  if (size <= kLaneWords) steps.assign(lane.steps.begin(), lane.steps.begin() + static_cast<std::ptrdiff_t>(size));
  for (SpillHeader header = {lane.spill.load(), 0}; steps.size() < size;) {
    const Ref ref = header.next;
    if (!read(ref, std::as_writable_bytes(std::span(&header, 1))) || header.words - 1 >= spill_capacity(kChunkBytes)) {
      return std::nullopt;
    }
    steps.resize(steps.size() + header.words);
    if (!read(ref + sizeof header, std::as_writable_bytes(std::span(steps).last(header.words)))) return std::nullopt;
  }
  if (checksum_of(steps) != lane.checksum.load()) return std::nullopt;
  return steps;
}

void apply_steps(const PoolSet& pools, const Persistence& persistence, Steps steps) noexcept {
  for_each_step(steps, [&](Step step, Ref ref, std::uint64_t operand) {
    if (step == Step::set) {
      persistence.store(pools.at<Word>(ref), operand);
      persistence.reached(Moment::word_applied);
      return true;
    }
    const std::optional<BlockPlace> found = block_of(pools, step, ref, operand);
    if (!found) return false;  // Only in memory, when a writer has come meanwhile.
    const BlockPlace& place = *found;
    if (step == Step::allocate) {
      persistence.store(place.entry().kind, operand);
      place.bitmap_word().set_bits(bit(place.block % 64));
    } else {
      place.bitmap_word().clear_bits(bit(place.block % 64));
    }
    persistence.stored(&place.bitmap_word());
    return true;
  });
}

std::optional<std::vector<std::uint64_t>> committed_steps(const PoolSet& pools, const RedoLane& lane) {
  auto steps = whole_steps(lane, pools.file_bytes() / 8, [&](Ref ref, std::span<std::byte> bytes) {
    if (!pools.contains(ref, bytes.size())) return false;
    std::copy_n(&pools.at<std::byte>(ref), bytes.size(), bytes.begin());
    return true;
  });
  if (!steps) return std::nullopt;
  bool committed = false;
  const bool sound = for_each_step(*steps, [&](Step step, Ref ref, std::uint64_t operand) {
    if (step == Step::set) {
      if (!pools.contains(ref, sizeof(Word))) return false;
      committed = committed || pools.at<Word>(ref).load() == operand;
      return true;
    }
    const std::optional<BlockPlace> place = block_of(pools, step, ref, operand);
    committed = committed || (place && place->entry().is_allocated(place->block) == (step == Step::allocate));
    return place.has_value();
  });
  if (!sound) fail_corrupt(pools[0].path(), "an interrupted change refers to blocks that do not exist");
  return committed ? std::move(steps) : std::nullopt;
}

void RedoLog::recover() {
  const PoolSet& pools = storage_.pools();
  const Persistence& persistence = storage_.persistence();
  // A record may add or remove a group, but only while that one's lanes are clear.
  std::vector<RedoLane*> lanes;
  lanes_.for_each_stored([&](Ref lane) {
    auto& own = pools.at<RedoLane>(lane);
    // A sealed one has been clear since a close, and a disk has been synced by now.
    if (pools.is_sealed(&own) || (pools.is_unbacked(&own) && own.checksum.load() == 0)) return;
    pools.touch(lane);
    lanes.push_back(&own);
  });
  bool any_record = false;
  for (const RedoLane* const lane : lanes) {
    any_record = any_record || lane->checksum.load() != 0;
    if (const auto steps = committed_steps(pools, *lane)) {
      for_each_step(*steps, [&](Step step, Ref ref, std::uint64_t /*operand*/) {
        if (step == Step::set) pools.touch(ref);
        return true;
      });
      apply_steps(pools, persistence, *steps);
      flush_steps(pools, persistence, *steps);
    }
    const Ref word = lane->last_word.load();
    if (pools.contains(word, 1) && !pools.is_sealed(&pools.at<char>(word)))
      persistence.flush(Site::recovered_word, &pools.at<char>(word), 1);
  }
  if (any_record) persistence.fence(Site::recovered_word);
  // A lane that looks clear may be so only in the cache.
  for (RedoLane* const lane : lanes) {
    if (lane->checksum.load() != 0) persistence.store(lane->checksum, 0);
    persistence.flush(Site::recovered_lane, &lane->checksum, sizeof(Word));
  }
  persistence.fence(Site::recovered_lane);
}

void RedoLog::recover_in_memory() {
  const PoolSet& pools = storage_.pools();
  // All are read first: a writer that is recovering clears the lanes, and its stores miss a page that is private by
  // then.
  std::vector<std::vector<std::uint64_t>> records;
  lanes_.for_each_stored([&](Ref lane) {
    if (auto steps = committed_steps(pools, pools.at<RedoLane>(lane))) records.push_back(std::move(*steps));
  });
  for (const std::vector<std::uint64_t>& steps : records) {
    for_each_step(steps, [&](Step /*step*/, Ref ref, std::uint64_t /*operand*/) {
      pools[pool_of(ref)].overlay();
      pools[pool_of(ref)].touch_chunk_at(offset_of(ref));
      return true;
    });
    apply_steps(pools, storage_.persistence(), steps);
  }
}

bool RedoLog::is_half_applied() const {
  const PoolSet& pools = storage_.pools();
  const auto is_applied = [&](Step step, Ref ref, std::uint64_t operand) {
    return step != Step::set || pools.at<Word>(ref).load() == operand;
  };
  bool any = false;
  lanes_.for_each_stored([&](Ref lane) {
    const auto steps = any ? std::nullopt : committed_steps(pools, pools.at<RedoLane>(lane));
    if (steps) any = !for_each_step(*steps, is_applied);
  });
  return any;
}

RedoLog::Writer::Writer(RedoLog& log, std::size_t words) : log_(log) {
  try {
    if (words > kLaneWords) find_room(words);
    claim_.emplace(log.lanes_);                // Last, so that whoever holds a lane waits for nothing else.
    log.storage_.health().require_writable();  // A failed atomic update's record must stay for recovery.
  } catch (...) {
    release_room();
    throw;
  }
}

RedoLog::Writer::~Writer() {
  if (!written_) release_room();
}

RedoLane& RedoLog::Writer::lane() const noexcept { return log_.storage_.at<RedoLane>((*claim_)->log); }

void RedoLog::Writer::find_room(std::size_t words) {
  Heap& heap = log_.storage_.heap();
  constexpr std::size_t kPerChunk = spill_capacity(kChunkBytes);
  constexpr std::size_t kReserve = spill_capacity(8 * kReserveSpillWords);
  spill_.reserve(words / kPerChunk + 1);
  if (words > kReserve) {
    for (std::size_t room = 0; room < words; room += kPerChunk) {
      spill_.push_back({heap.reserve(Layer::log, kChunkBytes).ref, kPerChunk});
    }
  } else if (const std::optional<Block> block = heap.try_reserve(Layer::log, sizeof(SpillHeader) + 8 * words)) {
    spill_.push_back({block->ref, words});
  } else {
    reserve_ = std::unique_lock(log_.reserve_);  // So that erasing works in a full store.
    spill_.push_back({kReserveSpill, kReserve});
  }
}

void RedoLog::Writer::release_room() noexcept {
  if (reserve_) return;
  for (const Segment& segment : spill_) log_.storage_.heap().release(segment.ref);
}

void RedoLog::Writer::stage(Steps steps) {
  const Storage& storage = log_.storage_;
  RedoLane& own = lane();
  std::size_t lane_bytes = offsetof(RedoLane, steps);
  if (steps.size() <= kLaneWords) {
    std::copy(steps.begin(), steps.end(), own.steps.begin());
    lane_bytes += steps.size_bytes();
  } else {
    own.spill.store(spill_.front().ref);
    Steps rest = steps;
    for (std::size_t at = 0; !rest.empty(); ++at) {
      PMTREE_ASSERT(at < spill_.size(), "a redo record fits in the room that was found for it");
      const Steps part = rest.first(std::min(rest.size(), spill_[at].capacity));
      rest = rest.subspan(part.size());
      auto& header = storage.at<SpillHeader>(spill_[at].ref);
      header = {rest.empty() ? 0 : spill_[at + 1].ref, part.size()};
      std::copy(part.begin(), part.end(), &storage.at<std::uint64_t>(spill_[at].ref + sizeof header));
      storage.persistence().flush(Site::redo_spill, &header, sizeof header + part.size_bytes());
    }
  }
  own.size.store(steps.size());
  storage.persistence().store(own.checksum, checksum_of(steps));
  storage.persistence().flush(Site::redo_record, &own, lane_bytes);
  written_ = true;
  storage.persistence().fence(Site::redo_record);
  storage.persistence().reached(Moment::prepared);
}

void RedoLog::Writer::finish(Steps steps) {
  const Persistence& persistence = log_.storage_.persistence();
  prefetch_to_write(&lane());
  flush_steps(log_.storage_.pools(), persistence, steps);
  persistence.fence(Site::applied_word);
  persistence.store(lane().checksum, 0);
  persistence.persist(Site::redo_cleared, &lane().checksum, sizeof(Word));
  written_ = false;
}

}  // namespace pmtree::detail
