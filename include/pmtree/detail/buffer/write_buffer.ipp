#include "pmtree/detail/buffer/write_buffer.hpp"

#include <memory_resource>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/system/failure.hpp"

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

/// One write, and what is known of its key once its range is locked.
template <NodeLayout Layout>
struct WriteBuffer<Layout>::Planned {
  LookupKey lookup;
  RangeBuffer* range = nullptr;
  RangeBuffer::Entry* old = nullptr;
  bool present = false;
  std::size_t node_bytes = 0;
};

template <NodeLayout Layout>
WriteBuffer<Layout>::WriteBuffer(Tree<Layout>& tree, const Options& options)
    : tree_(tree),
      storage_(tree.storage()),
      memory_budget_(options.write_buffer_bytes / kFilterShare * (kFilterShare - 1)),
      sync_interval_(options.sync_interval),
      log_bytes_(storage_.pools().set_aside(options.write_buffer_bytes, WriteLog::kLeastBytes)),
      filter_(options.write_buffer_bytes / kFilterShare),
      ranges_(storage_.environment()) {}

template <NodeLayout Layout>
WriteBuffer<Layout>::~WriteBuffer() = default;

template <NodeLayout Layout>
void WriteBuffer<Layout>::close() {
  thread_ = {};
  if (!started_) return;
  // After a failure the caller must learn of writes that returned and will now never be synced.
  if (storage_.persistence().mode() == Durability::deferred) sync();
  if (storage_.health().failed()) return;
  drainer_->drain_all();
  log_->file().discard();
}

template <NodeLayout Layout>
std::optional<bool> WriteBuffer<Layout>::get(const LookupKey& lookup, typename Layout::OwnedValue* value) {
  Sequence sequence = 0;
  bool present = false;
  {
    const RangeTable::Locked range = ranges_.lock_covering(lookup.bytes());
    const RangeBuffer::Entry* const entry = range->find(lookup.bytes(), lookup.hash());
    if (entry == nullptr) return std::nullopt;
    sequence = entry->sequence;
    present = entry->erase == 0;
    if (value != nullptr) *value = to_write<Layout>(range->change(*entry)).record.value;
  }
  await_promise(sequence);
  return present;
}

template <NodeLayout Layout>
void WriteBuffer<Layout>::await_promise(Sequence sequence) {
  if (sequence != 0 && storage_.persistence().mode() == Durability::sync) log_->make_durable(sequence);
}

template <NodeLayout Layout>
std::optional<bool> WriteBuffer<Layout>::write(Participant& self, std::span<const Write<Layout>> writes,
                                               const Condition<Layout>& condition) {
  std::array<std::byte, 512> first_scratch;
  std::pmr::monotonic_buffer_resource scratch(first_scratch.data(), first_scratch.size());
  std::pmr::vector<Planned> plan(&scratch);
  std::pmr::vector<Change> changes(&scratch);
  plan.reserve(writes.size());
  changes.reserve(writes.size());
  for (const Write<Layout>& write : writes) {
    const LookupKey& lookup = plan.emplace_back(Planned{LookupKey(write.key())}).lookup;
    filter_.prefetch_for(lookup.hash());
    changes.push_back(
        {lookup.bytes(), write.erase ? std::string_view() : value_bytes(write.record.value), write.erase});
  }
  storage_.health().require_writable();
  if (!started_.load(std::memory_order_acquire) && !(WriteLog::accepts(log_bytes_, changes) && start_log()))
    return std::nullopt;
  if (!WriteLog::accepts(log_bytes_, changes) || !secure_tree_room(changes)) return std::nullopt;

  for (bool log_full = false;; log_full = true) {
    if (log_full || pressure() >= kSweepFrom) make_room(log_full);
    const Attempt result = attempt(self, plan, changes, condition);
    if (result.outcome == Attempt::log_full) continue;
    await_promise(result.sequence);
    return result.outcome == Attempt::written;
  }
}

/// Fills in what `planned` lacks, and returns whether the condition holds.
template <NodeLayout Layout>
bool WriteBuffer<Layout>::look_up(Participant& self, Planned& planned, std::string_view key,
                                  const Condition<Layout>& condition) {
  const bool compares = condition.kind == condition.equal;
  bool equal = true;
  planned.old = filter_.may_hold(planned.lookup.hash()) ? planned.range->find(key, planned.lookup.hash()) : nullptr;
  if (planned.old != nullptr) {
    planned.present = planned.old->erase == 0;
    equal = !compares || planned.range->change(*planned.old).value == value_bytes(condition.expected);
  } else {
    // The tree's record cannot change now, since only buffered keys are drained.
    const Epochs::Pin pin(storage_.epochs(), self);
    const Ref hint = tree_.hint(planned.lookup);
    OwnedSink<Layout> sink;
    planned.present = tree_.find(self, planned.lookup, hint, [&](const auto& node, unsigned slot, Version seen) {
      return compares ? Layout::read_value(storage_.addresses(), node, slot, seen, sink) : node.lock.validate(seen);
    });
    equal = !compares || sink.result() == condition.expected;
    planned.node_bytes = Layout::block_bytes(tree_.node_at(hint));
  }
  return equal && !condition.rules_out(planned.present);
}

template <NodeLayout Layout>
auto WriteBuffer<Layout>::attempt(Participant& self, std::span<Planned> plan, std::span<const Change> changes,
                                  const Condition<Layout>& condition) -> Attempt {
  std::array<std::byte, 2 * sizeof(RangeTable::Locked)> first_scratch;
  std::pmr::monotonic_buffer_resource scratch(first_scratch.data(), first_scratch.size());
  std::pmr::vector<RangeTable::Locked> held(&scratch);
  for (std::size_t first = 0, end = 0; first < plan.size(); first = end) {
    RangeBuffer& range = *held.emplace_back(ranges_.lock_covering(changes[first].key));
    std::size_t bytes = 0;
    for (; end < plan.size() && (end == first || range.covers(changes[end].key)); ++end) {
      plan[end].range = &range;
      bytes += changes[end].key.size() + changes[end].value.size();
    }
    range.make_room(end - first, bytes);
  }
  storage_.persistence().reached(Moment::locked);
  for (std::size_t at = 0; at < plan.size(); ++at) {
    if (!look_up(self, plan[at], changes[at].key, condition)) {
      return {Attempt::refused, plan[at].old != nullptr ? plan[at].old->sequence : 0};
    }
  }

  const Sequence last = log_->append(changes);
  if (last == 0) return {Attempt::log_full, 0};
  // All bear the batch's last number, so that whoever sees one waits for the whole batch.
  for (std::size_t at = 0; at < plan.size(); ++at) {
    const auto& [lookup, range, old, present, node_bytes] = plan[at];
    range->write(old, changes[at], lookup.hash(), last, node_bytes);
    if (old == nullptr) filter_.add(lookup.hash());
    self.entries.add((changes[at].erase ? 0 : 1) - (present ? 1 : 0));
  }
  for (RangeTable::Locked& range : held) ranges_.split_if_full(range, last);
  return {Attempt::written, last};
}

template <NodeLayout Layout>
bool WriteBuffer<Layout>::start_log() {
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
  drainer_.emplace(tree_, ranges_, filter_, *log_);
  try {
    if (storage_.environment().background)
      thread_ = start_background([this](const std::stop_token& stop) { run(stop); });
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
template <NodeLayout Layout>
bool WriteBuffer<Layout>::secure_tree_room(std::span<const Change> changes) {
  const BufferUsage usage = ranges_.usage();
  auto node_bytes = static_cast<std::uint64_t>(usage.node_bytes);
  auto record_bytes = static_cast<std::uint64_t>(usage.record_bytes);
  for (const Change& change : changes) {
    node_bytes += Layout::kScanBytes;
    record_bytes += change.key.size() + change.value.size() + 8;
  }
  Heap& heap = storage_.heap();
  return heap.keep_free(std::min(node_bytes, heap.taken_bytes()) + 3 * record_bytes + kTreeSlackBytes);
}

template <NodeLayout Layout>
std::uint64_t WriteBuffer<Layout>::pressure() const noexcept {
  static_assert(kLogSegments == kFull);
  const std::uint64_t of_memory = static_cast<std::uint64_t>(ranges_.usage().memory_bytes) * kFull / memory_budget_;
  return std::max<std::uint64_t>(of_memory, log_->used_segments());
}

/// Wakes the background thread, and if that is not enough, does a step's work or waits for one.
template <NodeLayout Layout>
void WriteBuffer<Layout>::make_room(bool log_full) {
  if (!sweep_wanted_.load(std::memory_order_relaxed) && !sweep_wanted_.exchange(true)) {
    const std::lock_guard guard(sleeping_);
    woken_.notify_one();
  }
  // Where steps are short, taking them early spares one writer the whole rest of a sweep.
  const bool helps_early = !storage_.persistence().syncs_files() && pressure() >= kHelpFrom;
  const auto memory_is_full = [&] {
    return static_cast<std::uint64_t>(ranges_.usage().memory_bytes) >= memory_budget_;
  };
  for (bool needed = log_full || helps_early || memory_is_full(); needed; needed = memory_is_full()) {
    const Sequence truncated = log_->truncated();
    const std::lock_guard guard(draining_);
    if (log_->truncated() == truncated && (log_full || helps_early || memory_is_full())) drainer_->step();
  }
}

template <NodeLayout Layout>
void WriteBuffer<Layout>::drain_step() {
  const std::lock_guard guard(draining_);
  if (started_) drainer_->step();
}

template <NodeLayout Layout>
void WriteBuffer<Layout>::run(const std::stop_token& stop) noexcept {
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

template <NodeLayout Layout>
void WriteBuffer<Layout>::sync() {
  if (!started_) return;
  log_->make_durable(log_->completed());
  if (storage_.persistence().mode() == Durability::process) log_->file().sync();  // As the store does with its pools.
}

template <NodeLayout Layout>
WriteBuffer<Layout>::Bypass::Bypass(WriteBuffer& buffer) : buffer_(buffer), no_drain_(buffer.draining_) {
  if (buffer.drainer_) buffer.drainer_->drain_all();
  buffer.filter_.mark_idle();
  ++buffer.bypasses_;
}

template <NodeLayout Layout>
void WriteBuffer<Layout>::report(Stats& stats) const {
  stats.buffer_bytes = static_cast<std::uint64_t>(ranges_.usage().memory_bytes);
  if (!started_) return;
  stats.file_bytes += log_bytes_;
  stats.log_bytes = log_->used_bytes();
}

}  // namespace pmtree::detail
