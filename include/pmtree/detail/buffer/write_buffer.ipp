#include "pmtree/detail/buffer/write_buffer.hpp"

#include <algorithm>
#include <vector>

#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {
namespace {

constexpr std::uint64_t kFilterShare = 32;
constexpr std::uint64_t kMostBudget = std::uint64_t{4} << 30;
/// The log takes no more of a nearly full disk than this, since the trees need the rest to drain it.
constexpr std::uint64_t kDiskShare = 8;
/// While a log fills. Each sync writes the last huge page again, so more would cost more than they save.
constexpr std::uint64_t kSyncsInALog = 8;

/// A system call for each value pays from about two pages on. In `sync` it also costs a second sync.
constexpr std::size_t kLargeBytes = std::size_t{8} << 10;
constexpr std::size_t kLargeBytesInSync = std::size_t{256} << 10;
/// Values that the log points to are drained this many times sooner than records. Those that they replace are freed
/// only then, and the room that this leaves between others cannot be given back.
constexpr std::uint64_t kValueWeight = 3;
/// For that reason too, the undrained ones are kept to so many eighths of the log's size.
constexpr std::uint64_t kValueEighths = 7;
/// Streaming sets together may take so many times the ripe size. More would only leave a sync more of the log to write.
constexpr std::uint64_t kStreamSlack = 8;

bool is_match(const Storage& storage, const Logged& write, std::optional<std::string_view> expected) {
  if (write.erase || !expected) return !write.erase;
  return write.by_pointer() ? overflow_equals(storage, write.change().pointer().first, *expected)
                            : write.record->value() == *expected;
}

/// A set is drained when it has taken a little less than half, so that the next has as much room meanwhile. A late
/// drain gives up most of that room to serve more writes with each node that it rewrites.
bool is_ripe(std::uint64_t used, std::uint64_t budget, bool late) noexcept {
  return used >= budget / 16 * (late ? 13 : 7);
}

}  // namespace

bool is_buffer_size(std::uint64_t bytes) noexcept { return bytes >= WriteLog::kLeastBytes && bytes <= kMostBudget; }

bool is_sync_interval(std::chrono::milliseconds interval) noexcept {
  return interval >= std::chrono::milliseconds(1) && interval <= std::chrono::hours(24);
}

void check_buffer_options(const std::filesystem::path& dir, const Options& options) {
  if (options.read_only) return;
  if (!is_buffer_size(options.write_buffer_bytes)) {
    fail(Errc::invalid_argument, dir, "write_buffer_bytes is out of range", "use 64 KiB to 4 GiB");
  }
  if (!is_sync_interval(options.sync_interval)) {
    fail(Errc::invalid_argument, dir, "sync_interval is out of range", "use 1 ms to 24 hours");
  }
  if (options.durability == Durability::deferred && options.write_buffer == false) {
    fail(Errc::unsupported, dir, "deferred needs the write buffer", "leave write_buffer unset, or use sync");
  }
}

WriteBuffer::WriteBuffer(Forest& forest, History& history, const Options& options)
    : forest_(forest),
      storage_(forest.storage()),
      history_(history),
      beacon_(storage_.pools().beacon()),
      wanted_log_bytes_(options.write_buffer_bytes),
      memory_budget_(options.write_buffer_bytes / kFilterShare * (kFilterShare - 1)),
      sync_interval_(options.sync_interval),
      log_bytes_(storage_.pools().set_aside(wanted_log_bytes_, WriteLog::kLeastBytes)),
      filter_(options.write_buffer_bytes / kFilterShare),
      log_(storage_),
      read_points_(history.snapshots(), recorded_),
      may_stream_(storage_.persistence().mode() == Durability::deferred),
      syncing_ahead_(storage_.environment().background && storage_.persistence().mode() == Durability::deferred,
                     [this] { log_.make_durable(completed()); }) {}

void WriteBuffer::recover(const std::function<IndexBuffer&(Ref root)>& open) {
  const std::vector<Logged> writes = log_.recover();
  const LogRoot& root = log_.file().root();
  storage_.pools().set_aside(log_.file().bytes().size());
  drained_ = root.drained.load();
  orphans_ = root.orphans.load();

  MemtableSet& set = active_set();
  set.recovered = true;
  set.may_stream = false;
  std::map<Ref, IndexBuffer*> indexes;
  for (const Logged& write : writes) {
    const auto [known, is_new] = indexes.try_emplace(root_of(write.record->owner()));
    const Ref ref = known->first;
    if (is_new && (write.record->sequence > orphans_ || is_live_root(storage_, ref))) known->second = &open(ref);
    if (known->second == nullptr) continue;
    Memtable& memtable = set.memtable_for(*known->second);
    set.arena().reserve(memtable.make_room(1));
    const std::uint32_t hash = known->second->hash_of(write.record->key());
    filter_.add(set.side(), hash);
    memtable.add(write, hash, true);
  }
  for (const Logged& write : writes) {
    const IndexBuffer* const index = write.by_pointer() ? indexes[root_of(write.record->owner())] : nullptr;
    if (index != nullptr && index->find(write.record->key())->record == write.record) {
      set.value_bytes += write.change().pointer().value_bytes;
      set.values.reserve_again(storage_, *write.record, *index);
    }
  }
  memory_bytes_ = set.memory_bytes();
}

MemtableSet& WriteBuffer::active_set() {
  if (active_.empty()) {
    active_.emplace_back(sets_, log_.file().bytes().data(), log_.completed(), storage_.environment());
    active_.front().may_stream = may_stream_;
    ++sets_;
  }
  return active_.front();
}

bool WriteBuffer::start_log() {
  const std::unique_lock no_drain = hold_drain();
  if (started_) return true;
  if (full_) return false;
  try {
    while (step()) {
    }
    reclaim(true);
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    return false;
  }
  PMTREE_ASSERT(!log_.has_file(), "a recovered log is gone before the next begins");
  const std::uint64_t of_disk = storage_.pools().directory().folder().available_bytes() / kDiskShare;
  std::uint64_t bytes = std::min(log_bytes_.load(), std::max<std::uint64_t>(of_disk, WriteLog::kLeastBytes));
  // Where the disk or the address space is short, a smaller log will do, and then none.
  for (; !log_.has_file(); bytes /= 8) {
    log_bytes_ = bytes / WriteLog::kLeastBytes * WriteLog::kLeastBytes;
    if (log_bytes_ == 0) return false;
    try {
      log_.create(log_bytes_);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
      LogFile::remove_leftover(storage_);
    }
  }
  start_thread();
  started_.store(true, std::memory_order_release);
  return true;
}

/// What was kept for an earlier value of `visible` may go as soon as that has moved on.
std::optional<Logged> WriteBuffer::find_visible(IndexBuffer::Memtables memtables, std::string_view key,
                                                std::uint32_t hash) const noexcept {
  for (;;) {
    const Sequence last = visible().load();
    const std::optional<Logged> write = IndexBuffer::find_as_of(memtables, key, hash, last);
    if (visible().load() == last) return write;
  }
}

std::optional<bool> WriteBuffer::write(Participant& self, WritePlan& plan, const ByteCondition& condition) {
  return write(self, plan, condition, condition.kind != ByteCondition::none);
}

bool WriteBuffer::write_and_count(Participant& self, WritePlan& plan, CommitPoint* point) {
  return write(self, plan, {.point = point}, true).has_value();
}

std::optional<bool> WriteBuffer::write(Participant& self, WritePlan& plan, const ByteCondition& condition,
                                       bool looks_up) {
  const std::span<const Change> changes = plan.changes();
  beacon_.prefetch_last_write(plan.steps().front().hash);
  storage_.health().require_writable();
  const auto is_accepted = [&] { return WriteLog::accepts(log_bytes_, changes, large_bytes()); };
  if (!started_.load(std::memory_order_acquire) && !(is_accepted() && start_log())) return std::nullopt;
  if (!is_accepted()) return std::nullopt;
  if (full_.load(std::memory_order_relaxed) && !std::ranges::all_of(changes, &Change::erase)) return std::nullopt;

  const auto expected = condition.kind == ByteCondition::equal ? std::optional(condition.expected) : std::nullopt;
  const auto is_counted = [](const WritePlan::Step& step) {
    return step.index->counting_ != IndexBuffer::Counting::off;
  };
  WrittenValues values(storage_);
  const auto is_large = [large = large_bytes()](const Change& change) { return change.value.size() >= large; };
  for (;;) {
    looks_up = looks_up || std::ranges::any_of(plan.steps(), is_counted);
    const Sequence seen = completed();
    std::uint64_t reclaimed = 0;
    Sequence depends_on = looks_up ? look_up(self, plan, expected) : 0;
    const auto is_refused = [&] { return looks_up && condition.rules_out(plan.steps().front().present); };
    if (!is_refused()) {
      if (std::ranges::any_of(changes, is_large) && !values.write(plan.changes(), large_bytes())) return std::nullopt;
      Memtable::Hint hint;
      std::unique_lock lock = take_turn(self, plan, hint);
      storage_.persistence().reached(Moment::locked);
      if (looks_up) {
        const std::optional<Sequence> newer = look_again(plan, expected, seen);
        if (!newer) continue;
        depends_on = std::max(depends_on, *newer);
      } else if (std::ranges::any_of(plan.steps(), is_counted)) {
        continue;
      }
      try {
        if (const std::uint64_t room_before = is_refused() ? 0 : room_for(changes)) {
          CommitPoint* const point = condition.point;
          if (point != nullptr && !point->reached_in_log(completed(), completed() + changes.size())) return false;
          bool is_logged = false;
          const AtExit on_failure([&] {
            if (point != nullptr && !is_logged) point->failed_in_log();
          });
          plan.depends_on = append(plan, values, hint);
          is_logged = true;
          if (is_pacing_) pace(lock, room_before);
          return true;
        }
      } catch (const Error& error) {
        if (error.code() != Errc::no_space) throw;
        return std::nullopt;  // The disk has no room for more of the log.
      }
      reclaimed = reclaimed_;
    }
    if (is_refused()) {
      plan.depends_on = depends_on;
      return false;
    }
    storage_.persistence().reached(Moment::out_of_room);
    if (!make_room(reclaimed)) return std::nullopt;
  }
}

Sequence WriteBuffer::look_up(Participant& self, WritePlan& plan, std::optional<std::string_view> expected) const {
  Sequence newest = 0;
  for (std::size_t at = 0; at < plan.steps().size(); ++at) {
    WritePlan::Step& step = plan.steps()[at];
    const std::string_view key = plan.changes()[at].key;
    const Epochs::Pin pin(storage_.epochs(), self);
    const std::optional<Logged> write = filter_.may_hold(step.hash) ? step.index->find(key, step.hash) : std::nullopt;
    step.present = write ? is_match(storage_, *write, expected) : step.index->tree_holds(self, key, expected);
    if (write) newest = std::max(newest, write->record->sequence);
  }
  return newest;
}

std::optional<Sequence> WriteBuffer::look_again(WritePlan& plan, std::optional<std::string_view> expected,
                                                Sequence seen) const {
  Sequence newest = 0;
  for (std::size_t at = 0; at < plan.steps().size(); ++at) {
    WritePlan::Step& step = plan.steps()[at];
    if (step.index->newest() <= seen) continue;
    if (drained_ > seen) return std::nullopt;
    if (!filter_.may_hold(step.hash)) continue;
    if (const std::optional<Logged> write = step.index->find(plan.changes()[at].key, step.hash)) {
      step.present = is_match(storage_, *write, expected);
      newest = std::max(newest, write->record->sequence);
    }
  }
  return newest;
}

std::size_t WriteBuffer::large_bytes() const noexcept {
  if (!storage_.persistence().syncs_files()) return SIZE_MAX;
  const std::size_t usual = storage_.persistence().mode() == Durability::sync ? kLargeBytesInSync : kLargeBytes;
  return std::clamp(WriteLog::most_record_bytes(log_bytes_) / 2, PackedLayout::kOverflows, usual);
}

std::uint64_t WriteBuffer::room() const noexcept {
  std::uint64_t memory = 0;
  std::uint64_t values = 0;
  std::uint64_t streamed = 0;
  for (const auto* const sets : {&frozen_, &active_}) {
    if (sets->empty()) continue;
    const MemtableSet& set = sets->front();
    memory += set.memory_bytes();
    values += set.value_bytes;
    streamed += set.streams() ? set.log_bytes : 0;
  }
  const auto left = [](std::uint64_t budget, std::uint64_t used) { return budget - std::min(budget, used); };
  const std::uint64_t bytes = std::min(left(memory_budget_, memory), left(log_bytes_ / 8 * kValueEighths, values));
  // A full store needs the rest of the log for erases.
  if (!(active_.empty() ? may_stream_ : active_.front().streams()) || full_.load(std::memory_order_relaxed))
    return bytes;
  return std::min(bytes, left(kStreamSlack * storage_.environment().stream_bytes, streamed));
}

std::uint64_t WriteBuffer::room_for(std::span<const Change> changes) {
  const std::uint64_t bytes = std::min(room(), log_.free_bytes());
  return bytes != 0 && log_.make_room(changes) ? bytes : 0;
}

bool WriteBuffer::may_be_read_in_the_past() const noexcept {
  if (history_.snapshots().recording().load(std::memory_order_relaxed)) return true;
  const Sequence recorded = recorded_.load(std::memory_order_relaxed);
  // The test for 0 spares nearly every write a read of the drainer's cache line.
  return storage_.persistence().mode() == Durability::sync || (recorded != 0 && recorded > drained_);
}

/// A lone writer is faster without a hint, since its search then overlaps the stores to its record.
std::unique_lock<FairMutex> WriteBuffer::take_turn(Participant& self, WritePlan& plan, Memtable::Hint& hint) {
  constexpr std::uint32_t kWritesAfterARival = 64;
  if (self.hinted_writes != 0 || storage_.environment().expects_rivals) {
    self.hinted_writes -= std::min(self.hinted_writes, 1U);
    const Epochs::Pin pin(storage_.epochs(), self);
    if (const Memtable* const memtable = plan.steps().front().index->memtables().front())
      hint = memtable->hint_for(plan.changes().front().key);
  }
  std::unique_lock lock(writing_, std::try_to_lock);
  if (lock) {
    Crowd::note_free(self);
    return lock;
  }
  self.hinted_writes = kWritesAfterARival;
  Crowd::note_taken(self);
  return std::unique_lock(writing_);
}

/// In `sync` writers come in bursts, and then sleep anyway.
void WriteBuffer::nap(Participant& self) noexcept {
  self.crowding = 0;
  if (storage_.persistence().mode() == Durability::sync) return;
  crowd_.make_way(thread_number(), Crowd::Clock::now(), [](auto time) { std::this_thread::sleep_for(time); });
}

Sequence WriteBuffer::append(WritePlan& plan, WrittenValues& values, Memtable::Hint& hint) {
  const std::span<const WritePlan::Step> steps = plan.steps();
  const std::span<const Change> changes = plan.changes();
  const bool keeps = may_be_read_in_the_past();
  MemtableSet& set = active_set();
  std::size_t reserved = 0;
  for (auto first = steps.begin(); first != steps.end();) {
    const auto end = std::find_if(first, steps.end(), [&](const auto& step) { return step.index != first->index; });
    reserved += set.memtable_for(*first->index).make_room(static_cast<std::size_t>(end - first), keeps);
    first = end;
  }
  set.arena().reserve(reserved);
  if (values.bytes() != 0) set.values.make_room(steps.size());

  // Nothing below fails.
  const std::uint64_t bytes_before = set.log_bytes + set.value_bytes;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    IndexBuffer& index = *steps[at].index;
    const LogRecord& record = log_.append(changes[at], at + 1 != steps.size());
    beacon_.note_write_to(steps[at].hash, record.sequence);
    index.newest_.store(record.sequence, std::memory_order_release);
    const bool is_greatest =
        set.memtable_for(index).add({&record, changes[at].erase}, steps[at].hash, steps.size() == 1,
                                    at == 0 ? &hint : nullptr, keeps ? &read_points_ : nullptr);
    set.ascends = set.ascends && is_greatest;
    filter_.add(set.side(), steps[at].hash);  // Last, to give its prefetch time.
    set.log_bytes += LogRecord::bytes_for(changes[at]);
    if (changes[at].by_pointer) set.values.add(record, index);
    if (index.counting_ != IndexBuffer::Counting::off) {
      index.entries_ += (changes[at].erase ? 0 : 1) - (steps[at].present ? 1 : 0);
    }
  }
  set.value_bytes += values.bytes();
  set.ascends = set.ascends && set.value_bytes == 0 && set.members().size() == 1;
  values.hand_over();
  const Sequence last = log_.complete();
  plan.bytes = set.log_bytes + set.value_bytes - bytes_before;
  unsynced_bytes_ += plan.bytes;
  if (unsynced_bytes_ >= log_bytes_.load(std::memory_order_relaxed) / kSyncsInALog) {
    unsynced_bytes_ = 0;
    if (!set.ascends) syncing_ahead_.request();  // Otherwise its drain will probably spare the log.
  }

  memory_bytes_.store(set.memory_bytes() + (frozen_.empty() ? 0 : frozen_.front().memory_bytes()),
                      std::memory_order_relaxed);
  if (is_ripe(set.log_bytes, log_bytes_, drains_late_) || is_ripe(set.memory_bytes(), memory_budget_, drains_late_) ||
      is_ripe(set.value_bytes * kValueWeight, log_bytes_, false) ||
      (set.streams() && set.log_bytes >= storage_.environment().stream_bytes)) {
    want_drain();
    // The thread may be in a sync, and a log that filled meanwhile would keep a writer waiting for the whole drain.
    if (!is_pacing_ && thread_.joinable()) start_pacing();
  }
  return last;
}

void WriteBuffer::start_pacing() noexcept {
  is_pacing_ = true;
  share_drained_ = 0;
  pacer_.start_drain(Pacer::Clock::now());
}

void WriteBuffer::pace(std::unique_lock<FairMutex>& lock, std::uint64_t room_before) {
  // A write that ends a stream makes room.
  const std::uint64_t left = std::min(room(), log_.free_bytes());
  if (!pacer_.is_due(room_before - std::min(left, room_before), left) || !storage_.environment().background || full_)
    return;
  const Pacer::Clock::duration delay = pacer_.delay(Pacer::Clock::now(), left, share_drained_);
  const Sequence drained = drained_;
  lock.unlock();
  if (delay == Pacer::Clock::duration::zero()) return;
  storage_.persistence().reached(Moment::pausing);
  Pacer::pause(delay, [&] { return drained_ != drained; });
}

/// The writes that come meanwhile are looked up, and added to the count by their writers.
std::uint64_t WriteBuffer::count(IndexBuffer& index) {
  const auto in_tree = [&] { return index.base().entries().read().value(); };
  const auto in_all = [&] { return static_cast<std::uint64_t>(std::max<std::int64_t>(index.entries_, 0)); };
  if (index.is_empty()) return in_tree();
  if (index.counting_ == IndexBuffer::Counting::exact) {
    const std::lock_guard guard(writing_);
    if (index.counting_ == IndexBuffer::Counting::exact) return in_all();
  }

  const std::unique_lock no_drain = hold_drain();
  std::vector<Logged> writes;
  {
    const std::lock_guard guard(writing_);
    if (index.is_empty()) return in_tree();
    if (index.counting_ == IndexBuffer::Counting::exact) return in_all();
    const auto [newer, older] = index.memtables();
    if (older != nullptr) older->append_all(writes);
    newer->append_all(writes);
    index.entries_ = 0;
    index.counting_ = IndexBuffer::Counting::settling;
  }
  index.entries_ += static_cast<std::int64_t>(in_tree()) + index.entries_gained(storage_.participants().self(), writes);
  index.counting_ = IndexBuffer::Counting::exact;
  const std::lock_guard guard(writing_);
  return in_all();
}

void WriteBuffer::make_way() {
  storage_.health().require_writable();
  log_.make_durable(completed());
}

void WriteBuffer::sync() {
  log_.make_durable(completed());
  if (started_ && storage_.persistence().mode() == Durability::process) {
    log_.file().sync();  // As the store does with its pools.
  }
}

void WriteBuffer::report(Stats& stats) const {
  stats.buffer_bytes = memory_bytes_;
  stats.log_bytes = log_.used_bytes();
  stats.file_bytes += started_ ? log_bytes_.load() : stats.log_bytes;
}

}  // namespace pmtree::detail
