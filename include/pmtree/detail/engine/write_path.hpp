// The one way in for every change to a store: a put, a batch, a range erase, a step of a bulk load, a change to an
// R-tree, and the making of an index. The inlined put is this path for the case where nothing below applies.
//
//  1. Enter the write gate. Refuse a table that has been dropped, and wait for one that is being loaded or is claimed.
//  2. If a snapshot may need them, save the values that the change will overwrite. The drain does that for a write
//     to an ordered index that the buffer takes.
//  3. Without a write buffer, change the trees. With one, offer it the change.
//  4. If it declines, pause all writers, drain it, repeat the first two steps, and change the trees. In a full store
//     some writes stay buffered, and the change must then work around their keys.
//  5. Outside the gate, wait for the sync if the mode needs one.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/engine/table.hpp"
#include "pmtree/detail/engine/turns.hpp"
#include "pmtree/detail/history/recorder.hpp"

namespace pmtree::detail {

/// A change of any kind, as the write path sees it.
class Mutation {
 public:
  /// One try at the change.
  struct Attempt {
    Participant& self;
    Recorder* recorder;         ///< The change's commit point. Null unless writers are recording.
    Sequence depends_on = 0;    ///< The last buffered write that its outcome rests on.
    bool is_exclusive = false;  ///< The other writers are paused, and the drain is held.
    /// What it has buffered. That counts like saved bytes towards sweeping, and towards the end of recording.
    std::uint64_t buffered_bytes = 0;

    void note_outcome(const WritePlan& plan) noexcept {
      depends_on = plan.depends_on;
      buffered_bytes = plan.bytes;
    }
  };

  ReadSet* reads = nullptr;  ///< What must be unchanged for it to go ahead.

  /// It writes one key of an ordered index, in a store without a write buffer, and has no read set.
  bool is_single = false;
  /// Each attempt then lies between a `begin` and an `end`, which follows even if that has thrown.
  bool changes_rtrees = false;
  /// It changes R-trees by merges, which need all their other writers to take their locks, or to be paused.
  bool merges = false;
  virtual void begin(Attempt& /*attempt*/) {}
  virtual void end() noexcept {}

  /// For its writes to R-trees that the buffer could take.
  virtual void save_old_copies(Recorder& /*recorder*/) {}
  /// For the rest, if it goes straight to the trees.
  virtual void save_old_values(Recorder& /*recorder*/) {}
  /// Returns false, having done nothing, if the change must wait for an empty buffer.
  [[nodiscard]] virtual bool try_with(WriteBuffer& /*buffer*/, Attempt& /*attempt*/) { return false; }
  virtual void apply(Attempt& attempt) = 0;
  /// As `apply`, when the buffer could not be drained.
  virtual void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& /*bypass*/) { apply(attempt); }

 protected:
  ~Mutation() = default;
};

class WritePath {
 public:
  /// `buffer` may be null.
  WritePath(Storage& storage, History& history, std::unique_ptr<WriteBuffer> buffer)
      : storage_(storage), history_(history), buffer_(std::move(buffer)) {}

  [[nodiscard]] const std::shared_ptr<Turns>& turns() const noexcept { return turns_; }
  [[nodiscard]] WriteBuffer* buffer() const noexcept { return buffer_.get(); }
  /// It has been closed, and no table is open.
  void remove_buffer() noexcept { buffer_.reset(); }

  /// `tables` are those that it changes, less any whose LoadLock the caller holds.
  void run(std::span<Table* const> tables, Mutation& mutation) { await_promise(submit(tables, mutation)); }
  /// The same without the last step, whose argument it returns.
  [[nodiscard]] Sequence submit(std::span<Table* const> tables, Mutation& mutation);
  void await_promise(Sequence sequence) {
    if (sequence != 0 && storage_.persistence().mode() == Durability::sync) await_sync(sequence);
  }
  /// All of `run` for a single write to a store without a buffer, if writers are recording and nothing is in the way.
  /// Returns whether it has called `write(recorder)`.
  template <class F>
  [[nodiscard]] bool try_to_run_single(Table* table, Participant& self, const F& write);
  /// Waits until readers see every write that is complete.
  void await_visible() { await_promise(buffer_ != nullptr ? buffer_->completed() : 0); }

  enum class Size : std::uint8_t {
    root,  ///< The root of a new index, and a few nodes of the catalogue. It runs beside buffered writes.
    any,
  };
  /// Runs `change(self)`, which writes to no index that a snapshot could show.
  template <class F>
  void run(std::span<Table* const> tables, Size size, const F& change);

  /// While one exists no other write is running, and the trees hold everything that they have room for.
  class Exclusive {
   public:
    explicit Exclusive(WritePath& path) : pause_(path.storage_.gate()) {
      if (path.buffer_ == nullptr) return;
      bypass_.emplace(*path.buffer_);
      direct_.emplace(path.storage_.pools().beacon());
    }
    /// Null unless writes are still buffered.
    [[nodiscard]] const WriteBuffer::Bypass* shortage() const noexcept {
      return bypass_ && !bypass_->is_drained() ? &*bypass_ : nullptr;
    }

   private:
    WriteGate::Pause pause_;
    std::optional<WriteBuffer::Bypass> bypass_;
    std::optional<Beacon::DirectChange> direct_;
  };

 private:
  /// `over`: made, or refused by its own conditions.
  enum class Outcome : std::uint8_t { over, declined, loading, claimed, backlogged };
  struct Run : Mutation::Attempt {
    std::span<Table* const> tables;
    Mutation& mutation;
    Table* busy = nullptr;  // The one that is being loaded.
    std::optional<std::uint64_t> untidy_bytes = {};
  };

  /// The first table that is being loaded, or null.
  [[nodiscard]] Table* admit(std::span<Table* const> tables) const;
  /// The first two steps, and then `make()`, which returns false if it is declined.
  template <class Make>
  [[nodiscard]] Outcome attempt(Run& run, const Make& make);
  [[nodiscard]] Outcome attempt_recording(Run& run, FunctionRef<bool()> make);
  [[nodiscard]] Outcome attempt_alone(Run& run);
  [[nodiscard]] Outcome try_to_run(Run& run);
  void keep_trying(Run& run, Outcome outcome);
  void await_sync(Sequence sequence);
  [[nodiscard]] std::optional<std::uint64_t> finish(Recorder& recorder, Participant& self, bool is_single,
                                                    std::uint64_t buffered_bytes) noexcept;
  void tidy_history(std::uint64_t untidy_bytes);

  Storage& storage_;
  History& history_;
  std::shared_ptr<Turns> turns_ = std::make_shared<Turns>();
  std::unique_ptr<WriteBuffer> buffer_;
};

/// Returns the argument for `tidy_history`, if the change calls for that.
[[gnu::always_inline]] inline std::optional<std::uint64_t> WritePath::finish(Recorder& recorder, Participant& self,
                                                                             bool is_single,
                                                                             std::uint64_t buffered_bytes) noexcept {
  recorder.finish();
  history_.backlog().note_change(is_single, recorder.bytes());
  if (recorder.has_made_garbage()) self.has_made_garbage = true;
  self.untidy_bytes += recorder.bytes() + buffered_bytes;
  if (self.untidy_bytes >= history_.portion_bytes()) {
    const std::uint64_t bytes = std::exchange(self.untidy_bytes, 0);
    if (std::exchange(self.has_made_garbage, false) || !history_.is_tidy()) return bytes;
  }
  if (history_.backlog().is_due() || history_.filter().is_crowded()) return 0;
  return std::nullopt;
}

template <class F>
[[gnu::always_inline]] inline bool WritePath::try_to_run_single(Table* table, Participant& self, const F& write) {
  std::optional<std::uint64_t> untidy_bytes;
  {
    const WriteGate::Pass pass(storage_.gate(), self);
    if (!history_.snapshots().recording().load(std::memory_order_relaxed) || table->is_exempt() ||
        !table->is_undisturbed() || turns_->holds_back({&table, 1}))
      return false;
    Recorder recorder(history_, self, nullptr);
    write(recorder);
    untidy_bytes = finish(recorder, self, true, 0);
  }
  if (untidy_bytes) tidy_history(*untidy_bytes);
  return true;
}

template <class F>
void WritePath::run(std::span<Table* const> tables, Size size, const F& change) {
  struct Direct final : Mutation {
    Direct(Beacon own_beacon, Size own_size, const F& own_change) noexcept
        : beacon(own_beacon), size(own_size), change(own_change) {}
    bool try_with(WriteBuffer& buffer, Attempt& attempt) override {
      if (size == Size::any || buffer.holds_orphans()) return false;
      buffer.make_way();
      const Beacon::DirectChange direct(beacon);
      change(attempt.self);
      return true;
    }
    void apply(Attempt& attempt) override { change(attempt.self); }
    void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
      if (size == Size::root) bypass.fail();
      change(attempt.self);
    }

    Beacon beacon;
    Size size;
    const F& change;
  };
  Direct mutation(storage_.pools().beacon(), size, change);
  run(tables, mutation);
}

}  // namespace pmtree::detail
