// The write buffer: writes go to a log and to memtables, and reach the trees in bulk. A store has one log, one budget
// and one drainer for all its indexes.
//
// A key's value is its write in the active set of memtables, or else in the frozen set, or else the tree's. While the
// buffer is on, the drainer is the indexes' only writer, but for the writes that the buffer declines: those go alone,
// under a Bypass.
//
// A snapshot reads the buffer as of its own place in the log, and in `sync` other readers do as of the last durable
// write. The memtables keep what those see, and a drain first saves it in the history (late_recorder.hpp).
//
// No room is set aside in the trees. A write that they have no room for is safe in the log, across a close too, and the
// store is then full: the buffer takes only erases until the drain has got through.
//
// Its locks are taken in this order: `draining_`, which whoever changes the trees holds, and `writing_`, which orders
// the writes. Nobody syncs, sleeps or reads a tree under `writing_`, and readers take neither.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "pmtree/detail/buffer/crowd.hpp"
#include "pmtree/detail/buffer/drainer.hpp"
#include "pmtree/detail/buffer/late_recorder.hpp"
#include "pmtree/detail/buffer/pacer.hpp"
#include "pmtree/detail/buffer/read_points.hpp"
#include "pmtree/detail/buffer/write_log.hpp"
#include "pmtree/detail/buffer/write_plan.hpp"
#include "pmtree/detail/concurrency/background_job.hpp"
#include "pmtree/detail/concurrency/fair_mutex.hpp"
#include "pmtree/detail/platform/function_ref.hpp"

namespace pmtree::detail {

[[nodiscard]] bool is_buffer_size(std::uint64_t bytes) noexcept;
[[nodiscard]] bool is_sync_interval(std::chrono::milliseconds interval) noexcept;
/// Throws if the options that concern the buffer make no sense.
void check_buffer_options(const std::filesystem::path& dir, const Options& options);

class WriteBuffer {
 public:
  using ByteCondition = BasicCondition<std::string_view>;

  WriteBuffer(Forest& forest, History& history, const Options& options);

  /// Takes in the log that the root records. `open(root)` gives an index that has writes there.
  void recover(const std::function<IndexBuffer&(Ref root)>& open);
  /// Makes this run's log, as the first write otherwise does. Returns false if there is no room for one.
  [[nodiscard]] bool start_log();
  /// Has the background thread drain it. The first write waits for that.
  void start_draining() {
    start_thread();
    want_drain();
  }
  /// Ends the background threads.
  void stop() noexcept {
    syncing_ahead_.stop();
    thread_ = {};
  }
  /// Drains everything and removes the log. In a full or damaged store it makes the log durable instead, and returns
  /// false.
  bool close();

  [[nodiscard]] const KeyFilter& filter() const noexcept { return filter_; }

  /// Applies a batch that is not empty, if `condition` holds for its first write, and returns whether it did. Returns
  /// nothing, having done nothing, if the batch is too large for the log or the store is full. The caller then waits
  /// for the plan's `depends_on`, once it has let go of whatever other writers need.
  [[nodiscard]] std::optional<bool> write(Participant& self, WritePlan& plan, const ByteCondition& condition);
  /// The same with no condition, and afterwards the plan's steps say which keys were present.
  [[nodiscard]] bool write_and_count(Participant& self, WritePlan& plan, CommitPoint* point);
  /// After a single write, once the caller holds nothing that others need.
  void nap_if_crowded(Participant& self) noexcept {
    if (Crowd::is_felt_by(self)) nap(self);
  }
  /// In `sync`, waits until the writes up to this one are durable.
  void await_sync(Sequence sequence) { log_.make_durable(sequence); }
  /// A batch may have this many bytes of records and be sure of the log's size.
  [[nodiscard]] std::uint64_t ample_batch_bytes() const noexcept { return log_bytes_ / 8; }

  /// The index's number of entries, given that its tree knows its own.
  [[nodiscard]] std::uint64_t count(IndexBuffer& index);

  /// Prepares for a change to a tree that is not buffered, which must not be durable before the buffered writes.
  void make_way();
  /// Whether the log still holds writes to a dropped index. A new one could get its root, and then those writes.
  [[nodiscard]] bool holds_orphans() const noexcept { return orphans_.load() > drained_.load(); }

  /// Makes every completed write durable.
  void sync();

  /// Drains what has been written so far, while writers go on. Returns false if the store is full.
  [[nodiscard]] bool drain();
  /// Gives a disk back the end of the log, as far as it is free.
  void shrink_log();

  /// While this is held, nobody else changes a buffered tree.
  [[nodiscard]] std::unique_lock<std::mutex> hold_drain();
  /// Its holder calls this before it moves large values, and may do so if it returns true. It finishes a drain that has
  /// linked values which the log still points to.
  [[nodiscard]] bool let_values_move();

  /// Drains the buffer as far as there is room. Its holder may then write to the trees, but not to a key that is still
  /// buffered. Writers must be paused.
  class Bypass {
   public:
    explicit Bypass(WriteBuffer& buffer);
    Bypass(const Bypass&) = delete;
    Bypass& operator=(const Bypass&) = delete;
    ~Bypass() { ++buffer_.changes_; }

    [[nodiscard]] bool is_drained() const noexcept { return shortage_ == nullptr; }
    /// Throws the `no_space` that stopped the drain.
    [[noreturn]] void fail() const { std::rethrow_exception(shortage_); }

    /// If the key's latest write is a buffered put, makes it an erase and returns true. `erase_stored` then erases the
    /// key from the tree. If that lacks room or memory, the key is erased all the same, and the drain does the rest.
    /// `point` may be null, and must not refuse.
    bool revoke(IndexBuffer& index, std::string_view key, CommitPoint* point, FunctionRef<void()> erase_stored) const;
    /// Runs `drop`, which drops the index, and forgets the index's writes.
    void drop(IndexBuffer& index, const std::function<void()>& drop) const;

   private:
    WriteBuffer& buffer_;
    std::unique_lock<std::mutex> no_drain_;
    std::exception_ptr shortage_;
  };

  void report(Stats& stats) const;

  // For readers.

  [[nodiscard]] Sequence completed() const noexcept { return log_.completed().load(std::memory_order_acquire); }
  /// Changes whenever memtables go, and at each end of a Bypass. It is odd during one.
  [[nodiscard]] std::uint64_t changes() const noexcept { return changes_.load(std::memory_order_acquire); }
  [[nodiscard]] const std::atomic<Sequence>& visible() const noexcept { return log_.visible(); }
  /// The trees hold the writes up to this one. The records of later ones last while the caller stays pinned.
  [[nodiscard]] Sequence drained() const noexcept { return drained_.load(); }
  /// The key's last write that readers may see. Nothing means that the tree has the answer.
  [[nodiscard]] std::optional<Logged> find_visible(IndexBuffer::Memtables memtables, std::string_view key,
                                                   std::uint32_t hash) const noexcept;
  /// As of where a snapshot reads, given its own place. That is later if a full store may have freed values which only
  /// it would see. The history has those. The caller is pinned.
  [[nodiscard]] Sequence read_point(Sequence logged) const noexcept { return std::max(logged, recorded_.load()); }
  /// A scan has stepped over this many buffered erases. Once that has cost as much as a drain would, one is started.
  void note_skipped(std::uint64_t erases) noexcept;

  /// One step of a drain, as the background thread would take it.
  void drain_step();

 private:
  // Writing, in write_buffer.ipp.

  [[nodiscard]] std::optional<bool> write(Participant& self, WritePlan& plan, const ByteCondition& condition,
                                          bool looks_up);
  /// Fills in which keys are present, and returns the last write that this depends on.
  [[nodiscard]] Sequence look_up(Participant& self, WritePlan& plan, std::optional<std::string_view> expected) const;
  /// Brings that up to date with the writes after `seen`, or returns nothing if some are no longer buffered.
  [[nodiscard]] std::optional<Sequence> look_again(WritePlan& plan, std::optional<std::string_view> expected,
                                                   Sequence seen) const;
  /// How many more bytes the log and the memory take, or 0 if they are too full for these.
  [[nodiscard]] std::uint64_t room_for(std::span<const Change> changes);
  /// Takes `writing_`. A writer that has had to wait for it of late first gets a hint for its first write.
  [[nodiscard]] std::unique_lock<FairMutex> take_turn(Participant& self, WritePlan& plan, Memtable::Hint& hint);
  void nap(Participant& self) noexcept;
  /// Returns the batch's last number.
  [[nodiscard]] Sequence append(WritePlan& plan, WrittenValues& values, Memtable::Hint& hint);
  /// Whether the memtables must keep superseded writes.
  [[nodiscard]] bool may_be_read_in_the_past() const noexcept;
  /// From this size on the log only points to a value.
  [[nodiscard]] std::size_t large_bytes() const noexcept;
  /// How much more the sets may take, in bytes of the log or whatever counts as such.
  [[nodiscard]] std::uint64_t room() const noexcept;
  MemtableSet& active_set();
  void start_pacing() noexcept;
  /// Lets go of `writing_`, and waits as long as the pacer says.
  void pace(std::unique_lock<FairMutex>& lock, std::uint64_t room_before);

  // Draining, in write_buffer_drain.ipp. The caller holds `draining_`, but for the first five.

  void start_thread();
  void run(const std::stop_token& stop) noexcept;
  void sync_if_due();
  void want_drain() noexcept;
  /// Takes a step of the drain or waits for one, and returns false if the store is full. `reclaimed` is `reclaimed_`
  /// from when the caller found too little room. If some has been made since, it takes no step.
  [[nodiscard]] bool make_room(std::uint64_t reclaimed);
  /// Returns whether there was anything to do.
  bool step(Drainer::Take take = Drainer::Take::all);
  [[nodiscard]] bool freeze();
  /// Takes a step towards saving the old values of the frozen set's keys, and returns whether any is left.
  [[nodiscard]] bool record_frozen();
  /// Writers are paused. Saves those of both sets, so that their writes may reach the trees in any order.
  void record_all();
  [[nodiscard]] bool is_last(const MemtableSet& set) const noexcept { return is_closing_ && set.last == completed(); }
  void retire_frozen();
  void reclaim(bool waits);
  /// Writers are paused. Returns the `no_space` that stopped it, if any did.
  [[nodiscard]] std::exception_ptr drain_all();
  /// Returns false if the store is full or damaged.
  [[nodiscard]] bool drain_at_close();

  Forest& forest_;
  Storage& storage_;
  History& history_;
  const Beacon beacon_;
  const std::uint64_t wanted_log_bytes_;
  const std::uint64_t memory_budget_;
  const std::chrono::milliseconds sync_interval_;
  std::atomic<std::uint64_t> log_bytes_;  // Of the log that there is or will be; 0 if there is no room for one.
  std::atomic<bool> started_ = false;     // The log is this run's.
  std::atomic<bool> full_ = false;
  std::atomic<std::uint64_t> changes_ = 0;
  std::atomic<Sequence> recorded_ = 0;  // By the last `record_all`.
  KeyFilter filter_;
  WriteLog log_;
  alignas(kLineBytes) Crowd crowd_;

  alignas(kLineBytes) FairMutex writing_;
  std::list<MemtableSet> active_;  // One at most. They are lists so that a set moves on without an allocation.
  std::list<MemtableSet> frozen_;  // Likewise. Either lock lets a thread read it.
  std::uint64_t sets_ = 0;
  ReadPoints read_points_;
  bool is_pacing_ = false;  // From when a set is ripe or frozen, until it has been drained.
  Pacer pacer_;
  bool drains_late_ = false;
  bool may_stream_;  // In `deferred`, unless the last drain was scattered.
  std::atomic<std::uint64_t> memory_bytes_ = 0;
  std::uint64_t unsynced_bytes_ = 0;  // Since the last request to `syncing_ahead_`.

  alignas(kLineBytes) std::mutex draining_;
  std::atomic<unsigned> drain_waiters_ = 0;
  std::optional<LateRecorder> recorder_;  // Until the drainer may begin.
  double share_recorded_ = 0;             // Of all the work on the frozen set.
  std::optional<Drainer> drainer_;
  Drainer::Gathered spare_;                   // Kept only between two drains that follow at once.
  std::list<MemtableSet> retired_;            // Readers may still be in them.
  std::atomic<std::uint64_t> reclaimed_ = 0;  // The sets whose room has been given back.
  std::atomic<double> share_drained_ = 0;
  std::atomic<Sequence> drained_ = 0;
  std::atomic<Pacer::Clock::time_point> drained_until_ = {};  // Later writes were made after this.
  std::atomic<Sequence> orphans_ = 0;
  Sequence erased_ahead_ = 0;
  bool is_closing_ = false;  // No write will follow those that are being drained.
  std::atomic<std::uint64_t> skipped_ = 0;

  std::atomic<bool> drain_wanted_ = false;
  std::mutex sleeping_;
  std::condition_variable_any woken_;
  std::jthread thread_;
  Pacer::Clock::time_point next_sync_ =
      Pacer::Clock::time_point::max();  // Belongs to that thread, and then to the close.
  // Most drains need a sync of the log. This does most of that while the drain before runs.
  BackgroundJob syncing_ahead_;
};

}  // namespace pmtree::detail
