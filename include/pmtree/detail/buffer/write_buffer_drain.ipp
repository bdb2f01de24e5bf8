// When the write buffer drains, and who does it. A set of memtables is active, then frozen while it is drained, and
// then retired until the last reader has left it.
#include <algorithm>
#include <utility>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {
namespace {

// What a drain costs, counted in erases that a scan steps over: for its syncs, and for each write.
constexpr std::uint64_t kSkipsInADrain = 64 << 10;
constexpr std::uint64_t kSkipsInAWrite = 4;

/// As a share of the log. Writers who ask for this much during one drain are slowed however early it starts.
constexpr double kDemandForLateDrains = 0.6;

constexpr std::chrono::milliseconds kPollInterval(1);

}  // namespace

void WriteBuffer::start_thread() {
  if (thread_.joinable() || !storage_.environment().background) return;
  try {
    thread_ = start_background([this](const std::stop_token& token) { run(token); });
  } catch (const std::system_error& error) {
    // Writers can drain for themselves, but nobody else would keep the promise of a timely sync.
    if (storage_.persistence().mode() == Durability::deferred)
      fail_system(error.code().value(), storage_.path(), "start a thread");
  }
}

void WriteBuffer::run(const std::stop_token& stop) noexcept {
  next_sync_ = Pacer::Clock::now() + sync_interval_;
  enum class State : std::uint8_t { idle, polling, draining } state = State::idle;
  while (!stop.stop_requested() && !storage_.health().failed()) {
    if (state != State::draining) {
      std::unique_lock lock(sleeping_);
      woken_.wait_until(lock, stop, state == State::idle ? next_sync_ : Pacer::Clock::now() + kPollInterval,
                        [&] { return state == State::idle && drain_wanted_.load(); });
    }
    try {
      sync_if_due();
      // Waiting for the lock could make a sync late, and taking it again at once would starve those who wait.
      std::unique_lock lock(draining_, std::defer_lock);
      state = State::polling;
      if (drain_waiters_ != 0 || !lock.try_lock()) continue;
      reclaim(false);
      const bool is_wanted = !frozen_.empty() || drain_wanted_;
      if (is_wanted && !full_ && step()) {
        state = State::draining;
        continue;
      }
      if (is_wanted) drain_wanted_ = false;
      if (retired_.empty()) state = State::idle;
    } catch (...) {  // The writer that runs out of room meets the same failure, and reports it.
      drain_wanted_ = false;
      state = State::idle;
    }
  }
}

void WriteBuffer::sync_if_due() {
  // A drain has made its writes durable, so the interval runs from the first that it left.
  next_sync_ = std::max(next_sync_, drained_until_.load() + sync_interval_);
  if (Pacer::Clock::now() < next_sync_) return;
  next_sync_ = Pacer::Clock::now() + sync_interval_;
  log_.make_durable(completed());
}

void WriteBuffer::want_drain() noexcept {
  if (drain_wanted_.load(std::memory_order_relaxed) || drain_wanted_.exchange(true)) return;
  const std::lock_guard guard(sleeping_);
  woken_.notify_one();
}

void WriteBuffer::note_skipped(std::uint64_t erases) noexcept {
  const Sequence drained = drained_;
  const std::uint64_t skipped = skipped_ += erases;
  if (skipped >= kSkipsInADrain + kSkipsInAWrite * (completed() - drained)) want_drain();
}

std::unique_lock<std::mutex> WriteBuffer::hold_drain() {
  ++drain_waiters_;
  std::unique_lock lock(draining_);
  --drain_waiters_;
  return lock;
}

bool WriteBuffer::let_values_move() {
  const auto is_in_the_way = [&] {
    const std::lock_guard guard(writing_);
    const std::list<MemtableSet>& sets = !active_.empty() && active_.front().recovered ? active_ : frozen_;
    return !sets.empty() && sets.front().value_bytes != 0;
  };
  try {
    while (!full_ && is_in_the_way()) step();
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
  }
  return !is_in_the_way();
}

bool WriteBuffer::make_room(std::uint64_t reclaimed) {
  const std::unique_lock no_drain = hold_drain();
  try {
    if (!retired_.empty()) {
      reclaim(true);
    } else if (reclaimed_ == reclaimed && !full_) {
      step();
    }
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
  }
  return !full_;
}

void WriteBuffer::drain_step() {
  const std::unique_lock no_drain = hold_drain();
  step();
}

bool WriteBuffer::drain() {
  for (const Sequence target = completed(); drained_ < target;) {
    if (!make_room(reclaimed_)) return false;
  }
  return true;
}

void WriteBuffer::shrink_log() {
  for (bool goes_on = started_; goes_on;) {
    const std::unique_lock no_drain = hold_drain();
    reclaim(false);
    const std::lock_guard guard(writing_);
    goes_on = log_.shrink();
  }
}

bool WriteBuffer::freeze() {
  const std::lock_guard guard(writing_);
  if (active_.empty()) return false;
  active_.front().last = completed();
  active_.front().frozen_at = Pacer::Clock::now();
  std::optional<WriteOrder> order;
  if (storage_.persistence().mode() == Durability::deferred && !active_.front().recovered)
    order.emplace(drained_, log_.file().salt());
  drainer_.emplace(forest_, log_, active_.front(), std::move(order), std::move(spare_));
  recorder_.emplace(history_, active_.front(), nullptr, recorded_.load(), completed());
  frozen_.splice(frozen_.end(), active_);
  drain_wanted_ = false;
  skipped_ = 0;
  start_pacing();
  return true;
}

bool WriteBuffer::step(Drainer::Take take) {
  if (frozen_.empty() && !freeze()) return false;
  storage_.health().require_writable();
  if (is_closing_) sync_if_due();
  if (record_frozen()) return true;
  try {
    const bool goes_on = drainer_->step(take, is_last(frozen_.front()));
    share_drained_ = share_recorded_ + (1 - share_recorded_) * drainer_->share_done();
    if (!goes_on) retire_frozen();
  } catch (const Error& error) {
    if (error.code() == Errc::no_space) full_ = true;
    throw;
  }
  return true;
}

bool WriteBuffer::record_frozen() {
  if (!recorder_) return false;
  // Otherwise a snapshot that is older than some of the set could still be taken.
  if (const Sequence last = frozen_.front().last; visible() < last) log_.make_durable(last);
  const bool goes_on = !is_closing_ && recorder_->step();
  share_drained_ = share_recorded_ = recorder_->share_done() / 2;  // Recording takes about as long as draining.
  if (!goes_on) recorder_.reset();
  return goes_on;
}

void WriteBuffer::record_all() {
  if (recorded_ == completed()) return;
  while (record_frozen()) {
  }
  if (!active_.empty() && !is_closing_) {
    const MemtableSet* const older = frozen_.empty() ? nullptr : &frozen_.front();
    for (LateRecorder recorder(history_, active_.front(), older, recorded_, completed()); recorder.step();) {
    }
  }
  recorded_ = completed();
  storage_.epochs().await_readers();  // Nothing is kept any more for those that read as of an earlier write.
}

void WriteBuffer::retire_frozen() {
  MemtableSet& set = frozen_.front();
  if (is_last(set)) {
    log_.file().record_all_drained(set.last);
  } else {
    log_.file().record(&LogRoot::drained, set.last);
  }
  drained_until_ = set.frozen_at;
  const bool was_scattered = drainer_->is_scattered();
  if (drain_wanted_) spare_ = std::move(*drainer_).release_spare();
  drainer_.reset();
  {
    const std::lock_guard guard(writing_);
    may_stream_ = !was_scattered && storage_.persistence().mode() == Durability::deferred;
    if (!may_stream_ && !active_.empty()) active_.front().may_stream = false;
    const double demand = pacer_.demand_bytes(Pacer::Clock::now());
    is_pacing_ = false;
    drains_late_ = was_scattered && demand > kDemandForLateDrains * static_cast<double>(log_bytes_);
    changes_ += 2;  // First, so that a scan which misses the memtables cannot keep an older page of the tree.
    set.detach();
    changes_ += 2;  // And again, for a scan that has met the memtables in between.
    drained_ = set.last;
    memory_bytes_ = active_.empty() ? 0 : active_.front().memory_bytes();
    retired_.splice(retired_.end(), frozen_);
  }
  set.detached_in = storage_.epochs().stamp();
  filter_.clear(set.side());
  reclaim(false);
}

void WriteBuffer::reclaim(bool waits) {
  if (retired_.empty()) return;
  // After a wait the pins are not read again: one may show an old epoch late, but its reader cannot reach these sets.
  if (waits) storage_.epochs().await_readers();
  const Epoch oldest = waits ? UINT64_MAX : storage_.epochs().advance();
  for (; !retired_.empty() && retired_.front().detached_in < oldest; retired_.pop_front()) {
    retired_.front().values.retire_all(storage_);
    if (retired_.front().recovered) {
      log_.discard();
      log_bytes_ = storage_.pools().set_aside(wanted_log_bytes_, WriteLog::kLeastBytes);
    } else {
      const std::lock_guard guard(writing_);
      log_.release(retired_.front().last);
    }
    ++reclaimed_;
  }
}

std::exception_ptr WriteBuffer::drain_all() {
  const auto shortage_in = [&](const auto& work) -> std::exception_ptr {
    try {
      work();
      return nullptr;
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
      return std::current_exception();
    }
  };
  const auto drain = [&](Drainer::Take take) {
    while (step(take)) {
    }
    full_ = false;
  };
  if (!full_ && shortage_in([&] { drain(Drainer::Take::all); }) == nullptr) return nullptr;
  // The room that is lacking may be held by records that a later write erases, or be wanted for one that it replaces.
  log_.vouch_for(completed());
  record_all();
  return shortage_in([&] {
    reclaim(false);
    for (auto* const sets : {&frozen_, &active_}) {
      if (sets->empty()) continue;
      sets->front().values.retire_superseded(storage_);
      if (erased_ahead_ == completed()) continue;
      for (Drainer ahead(forest_, log_, sets->front()); ahead.step(Drainer::Take::latest_erases);) {
      }
    }
    erased_ahead_ = completed();
    drain(Drainer::Take::latest);
  });
}

bool WriteBuffer::drain_at_close() {
  is_closing_ = true;
  const AtExit may_go_on([&] { is_closing_ = false; });
  try {
    return drain_all() == nullptr;
  } catch (const Error& error) {
    // The writes can stay in the log. Only a close keeps the seals, and so leaves the rest of the store readable.
    if (error.code() != Errc::corrupt) throw;
    return false;
  }
}

bool WriteBuffer::close() {
  stop();
  if (!log_.has_file()) return true;
  // The drain may make the writes durable without the log. If it does not, the caller must learn of any that are lost.
  const auto sync_deferred = [&] {
    if (storage_.persistence().mode() == Durability::deferred) sync();
  };
  if (storage_.health().failed()) {
    sync_deferred();
    return false;
  }
  bool is_drained = false;
  try {
    is_drained = drain_at_close();
  } catch (...) {
    sync_deferred();
    throw;
  }
  if (!is_drained) {
    log_.end();
    return false;
  }
  reclaim(true);
  if (log_.has_file()) log_.discard_at_close();
  return true;
}

WriteBuffer::Bypass::Bypass(WriteBuffer& buffer)
    : buffer_(buffer), no_drain_(buffer.hold_drain()), shortage_(buffer.drain_all()) {
  for (const auto* const sets : {&buffer.frozen_, &buffer.active_}) {
    if (sets->empty()) continue;
    for (const auto& [root, member] : sets->front().members()) member.index.counting_ = IndexBuffer::Counting::off;
  }
  ++buffer.changes_;
}

bool WriteBuffer::Bypass::revoke(IndexBuffer& index, std::string_view key, CommitPoint* point,
                                 FunctionRef<void()> erase_stored) const {
  const std::uint32_t hash = index.hash_of(key);
  for (Memtable* const memtable : index.memtables()) {
    const std::optional<Logged> write = memtable != nullptr ? memtable->find(key, hash) : std::nullopt;
    if (!write) continue;
    if (write->erase) return false;
    buffer_.log_.file().revoke(*write->record);
    memtable->revoke(key, point);
    try {
      reporting_memory(buffer_.storage_.path(), erase_stored);
    } catch (const Error& error) {
      buffer_.erased_ahead_ = 0;  // The drain may be past this key, so it must look for erases again.
      if (error.code() != Errc::no_space) throw;
    }
    return true;
  }
  return false;
}

void WriteBuffer::Bypass::drop(IndexBuffer& index, const std::function<void()>& drop) const {
  if (index.is_empty()) return drop();
  buffer_.log_.file().record(&LogRoot::orphans, buffer_.completed());
  buffer_.orphans_ = buffer_.completed();
  drop();
  {
    const std::lock_guard guard(buffer_.writing_);
    for (auto* const sets : {&buffer_.frozen_, &buffer_.active_}) {
      if (!sets->empty()) sets->front().remove(index);
    }
  }
  for (auto* const sets : {&buffer_.frozen_, &buffer_.active_}) {
    if (!sets->empty()) sets->front().values.disown(index);
  }
}

}  // namespace pmtree::detail
