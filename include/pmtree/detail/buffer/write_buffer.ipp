#include "pmtree/detail/buffer/write_buffer.hpp"

#include <vector>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {
namespace {

// Of the budget, in 64ths. A sweep frees the log only at its end, so it starts while there is room to go on writing.
constexpr std::uint64_t kFull = 64;
constexpr std::uint64_t kSweepFrom = 32;
constexpr std::uint64_t kHelpFrom = 56;

constexpr std::uint64_t kFilterShare = 32;
constexpr std::uint64_t kMostBudget = std::uint64_t{4} << 30;  // Offsets within a range have 32 bits.

/// For the search layer, chunks that are only partly used, and the copies that one drain step makes.
constexpr std::uint64_t kTreeSlackBytes = std::uint64_t{1} << 20;

}  // namespace

void check_buffer_options(const std::filesystem::path& dir, const Options& options) {
  if (options.write_buffer_bytes < WriteLog::kLeastBytes || options.write_buffer_bytes > kMostBudget) {
    fail(Errc::invalid_argument, dir, "write_buffer_bytes is out of range", "use 64 KiB to 4 GiB");
  }
  if (options.sync_interval < std::chrono::milliseconds(1) || options.sync_interval > std::chrono::hours(24)) {
    fail(Errc::invalid_argument, dir, "sync_interval is out of range", "use 1 ms to 24 hours");
  }
  if (options.durability == Durability::deferred && options.write_buffer == false) {
    fail(Errc::unsupported, dir, "deferred needs the write buffer", "leave write_buffer unset, or use sync");
  }
}

WriteBuffer::WriteBuffer(Forest& forest, const Options& options)
    : forest_(forest),
      storage_(forest.storage()),
      memory_budget_(options.write_buffer_bytes / kFilterShare * (kFilterShare - 1)),
      sync_interval_(options.sync_interval),
      log_bytes_(storage_.pools().set_aside(options.write_buffer_bytes, WriteLog::kLeastBytes)),
      filter_(options.write_buffer_bytes / kFilterShare) {}

void WriteBuffer::close() {
  stop();
  if (!started_) return;
  // After a failure the caller must learn of writes that returned and will now never be synced.
  if (storage_.persistence().mode() == Durability::deferred) sync();
  if (storage_.health().failed()) return;
  drainer_->drain_all();
  log_->file().discard();
}

void WriteBuffer::await_promise(Sequence sequence) {
  if (sequence != 0 && storage_.persistence().mode() == Durability::sync) log_->make_durable(sequence);
}

std::optional<bool> WriteBuffer::write(Participant& self, WritePlan& plan, const ByteCondition& condition) {
  const std::span<const Change> changes = plan.changes();
  storage_.health().require_writable();
  if (!started_.load(std::memory_order_acquire) && !(WriteLog::accepts(log_bytes_, changes) && start_log()))
    return std::nullopt;
  if (!WriteLog::accepts(log_bytes_, changes) || !secure_tree_room(plan.most_node_bytes(), changes))
    return std::nullopt;

  for (bool log_full = false;; log_full = true) {
    if (log_full || pressure() >= kSweepFrom) make_room(log_full);
    const Attempt result = attempt(self, plan, condition);
    if (result.outcome == Attempt::log_full) continue;
    await_promise(result.sequence);
    return result.outcome == Attempt::written;
  }
}

bool WriteBuffer::make_way() {
  if (!started_.load(std::memory_order_acquire)) return true;
  storage_.health().require_writable();
  if (!secure_tree_room(0, {})) return false;
  log_->make_durable(log_->completed());
  return true;
}

/// Fills in what `step` lacks, and returns whether the condition holds.
bool WriteBuffer::look_up(Participant& self, WritePlan::Step& step, std::string_view key,
                          const ByteCondition& condition) {
  const bool compares = condition.kind == ByteCondition::equal;
  bool equal = false;
  step.old = filter_.may_hold(step.hash) ? step.range->find(key, step.hash) : nullptr;
  if (step.old != nullptr) {
    step.present = step.old->erase == 0;
    equal = compares && step.range->change(*step.old).value == condition.expected;
  } else {
    // The tree's record cannot change now, since only buffered keys are drained.
    const IndexBuffer::Stored stored =
        step.index->look_up(self, key, compares ? std::optional(condition.expected) : std::nullopt);
    step.present = stored.present;
    step.node_bytes = stored.node_bytes;
    equal = stored.equal;
  }
  return equal == compares && !condition.rules_out(step.present);
}

auto WriteBuffer::attempt(Participant& self, WritePlan& plan, const ByteCondition& condition) -> Attempt {
  const std::span<WritePlan::Step> steps = plan.steps();
  const std::span<const Change> changes = plan.changes();
  // The first is apart, so that a single write allocates nothing.
  RangeTable::Locked first_held = steps[0].index->ranges().lock_covering(changes[0].key);
  std::vector<RangeTable::Locked> held;
  for (std::size_t first = 0, end = 0; first < steps.size(); first = end) {
    IndexBuffer* const index = steps[first].index;
    RangeBuffer& range =
        first == 0 ? *first_held : *held.emplace_back(index->ranges().lock_covering(changes[first].key));
    const auto belongs = [&](std::size_t at) { return steps[at].index == index && range.covers(changes[at].key); };
    std::size_t bytes = 0;
    for (; end < steps.size() && (end == first || belongs(end)); ++end) {
      steps[end].range = &range;
      bytes += changes[end].key.size() + changes[end].value.size();
    }
    range.make_room(end - first, bytes);
  }
  storage_.persistence().reached(Moment::locked);
  for (std::size_t at = 0; at < steps.size(); ++at) {
    if (!look_up(self, steps[at], changes[at].key, condition)) {
      return {Attempt::refused, steps[at].old != nullptr ? steps[at].old->sequence : 0};
    }
  }

  const Sequence last = log_->append(changes);
  if (last == 0) return {Attempt::log_full, 0};
  // All bear the batch's last number, so that whoever sees one waits for the whole batch.
  for (std::size_t at = 0; at < steps.size(); ++at) {
    const WritePlan::Step& step = steps[at];
    step.range->write(step.old, changes[at], step.hash, last, step.node_bytes);
    if (step.old == nullptr) filter_.add(step.hash);
    step.count->add((changes[at].erase ? 0 : 1) - (step.present ? 1 : 0));
  }
  first_held.table().split_if_full(first_held, last);
  for (RangeTable::Locked& range : held) range.table().split_if_full(range, last);
  return {Attempt::written, last};
}

bool WriteBuffer::start_log() {
  const std::lock_guard guard(draining_);
  if (started_ || log_bytes_ == 0) return started_;
  // Where the disk or the address space is short, a smaller log will do, and then none.
  while (!log_) {
    try {
      log_.emplace(storage_, log_bytes_);
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
      LogFile::remove_leftover(storage_);
      log_bytes_ = log_bytes_ / 8 / WriteLog::kLeastBytes * WriteLog::kLeastBytes;
      if (log_bytes_ == 0) return false;
    }
  }
  drainer_.emplace(forest_, indexes_, filter_, *log_);
  try {
    if (storage_.environment().background)
      thread_ = start_background([this](const std::stop_token& token) { run(token); });
  } catch (const std::system_error& error) {
    // Writers can drain for themselves, but nobody else would keep the promise of a timely sync.
    if (storage_.persistence().mode() == Durability::deferred)
      fail_system(error.code().value(), storage_.path(), "start a thread");
  }
  started_.store(true, std::memory_order_release);
  return true;
}

/// A write is buffered only if the tree has room for it and all before it, at the worst: each may split its node,
/// though no node splits for want of more than its own size, and new nodes are at least a third full.
bool WriteBuffer::secure_tree_room(std::uint64_t node_bytes, std::span<const Change> changes) {
  const BufferUsage usage = totals_.usage();
  node_bytes += static_cast<std::uint64_t>(usage.node_bytes);
  auto record_bytes = static_cast<std::uint64_t>(usage.record_bytes);
  for (const Change& change : changes) record_bytes += change.key.size() + change.value.size() + 8;
  Heap& heap = storage_.heap();
  return heap.keep_free(std::min(node_bytes, heap.taken_bytes()) + 3 * record_bytes + kTreeSlackBytes);
}

std::uint64_t WriteBuffer::pressure() const noexcept {
  static_assert(kLogSegments == kFull);
  const std::uint64_t of_memory = static_cast<std::uint64_t>(totals_.usage().memory_bytes) * kFull / memory_budget_;
  return std::max<std::uint64_t>(of_memory, log_->used_segments());
}

/// Wakes the background thread, and if that is not enough, does a step's work or waits for one.
void WriteBuffer::make_room(bool log_full) {
  if (!sweep_wanted_.load(std::memory_order_relaxed) && !sweep_wanted_.exchange(true)) {
    const std::lock_guard guard(sleeping_);
    woken_.notify_one();
  }
  // Where steps are short, taking them early spares one writer the whole rest of a sweep.
  const bool helps_early = !storage_.persistence().syncs_files() && pressure() >= kHelpFrom;
  const auto memory_is_full = [&] {
    return static_cast<std::uint64_t>(totals_.usage().memory_bytes) >= memory_budget_;
  };
  for (bool needed = log_full || helps_early || memory_is_full(); needed; needed = memory_is_full()) {
    const Sequence truncated = log_->truncated();
    const std::lock_guard guard(draining_);
    if (log_->truncated() == truncated && (log_full || helps_early || memory_is_full())) drainer_->step();
  }
}

void WriteBuffer::drain_step() {
  const std::lock_guard guard(draining_);
  if (started_) drainer_->step();
}

void WriteBuffer::run(const std::stop_token& stop) noexcept {
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_sync = Clock::now() + sync_interval_;
  for (bool sweeping = false; !stop.stop_requested() && !storage_.health().failed();) {
    if (!sweeping) {
      std::unique_lock lock(sleeping_);
      woken_.wait_until(lock, stop, next_sync, [&] { return sweep_wanted_.load(); });
    }
    try {
      if (Clock::now() >= next_sync) {
        next_sync = Clock::now() + sync_interval_;
        log_->make_durable(log_->completed());
      }
      sweep_wanted_ = false;
      const std::unique_lock lock(draining_, std::try_to_lock);  // Waiting out a bypass could make a sync late.
      const auto has_work = [&] {
        return drainer_->is_sweeping() || (pressure() >= kSweepFrom && log_->truncated() < log_->completed());
      };
      if (lock && has_work()) drainer_->step();
      sweeping = lock && has_work();
    } catch (...) {  // The writer that runs out of room meets the same failure, and reports it.
      sweeping = false;
    }
  }
}

void WriteBuffer::sync() {
  if (!started_) return;
  log_->make_durable(log_->completed());
  if (storage_.persistence().mode() == Durability::process) log_->file().sync();  // As the store does with its pools.
}

WriteBuffer::Bypass::Bypass(WriteBuffer& buffer) : buffer_(buffer), no_drain_(buffer.draining_) {
  if (buffer.drainer_) buffer.drainer_->drain_all();
  buffer.filter_.mark_idle();
  ++buffer.bypasses_;
}

void WriteBuffer::report(Stats& stats) const {
  stats.buffer_bytes = static_cast<std::uint64_t>(totals_.usage().memory_bytes);
  if (!started_) return;
  stats.file_bytes += log_bytes_;
  stats.log_bytes = log_->used_bytes();
}

}  // namespace pmtree::detail
