#include "pmtree/detail/engine/write_path.hpp"

#include <algorithm>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/platform/at_exit.hpp"

namespace pmtree::detail {

Table* WritePath::admit(std::span<Table* const> tables) const {
  for (Table* const table : tables) {
    if (table->is_undisturbed()) continue;
    if (!table->is_open()) fail_closed();
    if (!table->is_loading_) continue;
    // A load that waited would wait for itself, or perhaps for one that waits for it.
    if (table->store().maintenance().is_shared_by_caller()) {
      fail(Errc::invalid_argument, storage_.path(), "bulk_load's range writes to an index that is being loaded",
           "write after the load");
    }
    return table;
  }
  return nullptr;
}

template <class Make>
auto WritePath::attempt(Run& run, const Make& make) -> Outcome {
  run.busy = admit(run.tables);
  if (run.busy != nullptr) return Outcome::loading;
  // A step of a bulk load names no table.
  const auto are_exempt = [&] { return !run.tables.empty() && std::ranges::all_of(run.tables, &Table::is_exempt); };
  if ((history_.snapshots().recording().load(std::memory_order_relaxed) && !are_exempt()) ||
      run.mutation.reads != nullptr) {
    return attempt_recording(run, make);
  }
  if (!run.mutation.changes_rtrees) return make() ? Outcome::over : Outcome::declined;
  const AtExit end([&] { run.mutation.end(); });
  run.mutation.begin(run);
  return make() ? Outcome::over : Outcome::declined;
}

auto WritePath::attempt_recording(Run& run, FunctionRef<bool()> make) -> Outcome {
  if (turns_->holds_back(run.tables)) return Outcome::claimed;
  if (ReadSet* const reads = run.mutation.reads) {
    reads->require_open();
    // Without its snapshot it is refused, as after a conflict. Recording may even have stopped.
    if (!reads->snapshot().is_alive()) return Outcome::over;
  }
  Backlog& backlog = history_.backlog();
  if (backlog.is_open() && !run.mutation.is_single) {
    if (!run.is_exclusive) return Outcome::backlogged;
    backlog.close();
  }
  const bool changes_rtrees = run.mutation.changes_rtrees;
  const AtExit end([&] {
    run.recorder = nullptr;
    if (changes_rtrees) run.mutation.end();
  });
  if (changes_rtrees) run.mutation.begin(run);
  if (run.mutation.reads != nullptr && buffer_ == nullptr && !changes_rtrees && history_.snapshots().size() == 1) {
    Recorder alone(history_, run.self, run.mutation.reads);
    alone.save_nothing();
    run.recorder = &alone;
    backlog.note_change(false, 0);
    if (make() && alone.is_stamped()) return Outcome::over;
  }
  Recorder recorder(history_, run.self, run.mutation.reads);
  run.recorder = &recorder;
  // No writer waits for an R-tree's keys, since it has their R-tree's lock. So they may come first.
  if (changes_rtrees) run.mutation.save_old_copies(recorder);
  if (buffer_ == nullptr || run.is_exclusive) run.mutation.save_old_values(recorder);
  if (!make()) return Outcome::declined;
  run.untidy_bytes = finish(recorder, run.self, run.mutation.is_single, run.buffered_bytes);
  return Outcome::over;
}

auto WritePath::attempt_alone(Run& run) -> Outcome {
  const Exclusive exclusive(*this);
  run.is_exclusive = true;
  const AtExit no_longer([&] { run.is_exclusive = false; });
  return attempt(run, [&] {
    const WriteBuffer::Bypass* const bypass = exclusive.shortage();
    bypass != nullptr ? run.mutation.apply_in_full_store(run, *bypass) : run.mutation.apply(run);
    return true;
  });
}

inline auto WritePath::try_to_run(Run& run) -> Outcome {
  const WriteGate::Pass pass(storage_.gate(), run.self);
  return attempt(run, [&] {
    if (buffer_ != nullptr) return run.mutation.try_with(*buffer_, run);
    if (run.mutation.merges && run.recorder == nullptr) return false;
    run.mutation.apply(run);
    return true;
  });
}

void WritePath::keep_trying(Run& run, Outcome outcome) {
  for (std::optional<Turns::Turn> turn;; outcome = try_to_run(run)) {
    if (outcome == Outcome::declined) outcome = attempt_alone(run);
    if (outcome == Outcome::over) return;
    if (outcome == Outcome::backlogged) {
      const WriteGate::Pause pause(storage_.gate());
      history_.backlog().close();
      continue;
    }
    turn.reset();
    if (outcome == Outcome::claimed) {
      turn.emplace(turns_, Turns::Claim(), Turns::kShortLease);
    } else {
      const std::lock_guard until_loaded(run.busy->loading_);
    }
  }
}

Sequence WritePath::submit(std::span<Table* const> tables, Mutation& mutation) {
  storage_.require_write_access();
  return reporting_memory(storage_.path(), [&] {
    Run run = {{storage_.participants().self(), nullptr}, tables, mutation};
    if (const Outcome outcome = try_to_run(run); outcome != Outcome::over) keep_trying(run, outcome);
    if (run.untidy_bytes) tidy_history(*run.untidy_bytes);
    return run.depends_on;
  });
}

void WritePath::tidy_history(std::uint64_t untidy_bytes) {
  Backlog& backlog = history_.backlog();
  const Backlog::Advice advice = backlog.attend();
  const bool may_stop = untidy_bytes != 0 && history_.tidy(untidy_bytes);
  if (!may_stop && !history_.filter().is_crowded() && advice == Backlog::Advice::nothing) return;
  const WriteGate::Pause pause(storage_.gate());
  if (may_stop) return history_.stop_recording();
  if (history_.filter().is_crowded()) {
    history_.restart_filter(history_.clock().time_of_logged(buffer_ != nullptr ? buffer_->completed() : 0));
  }
  if (advice == Backlog::Advice::open && history_.snapshots().recording()) backlog.open();
  try {
    if (advice == Backlog::Advice::close) backlog.close();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the write is done, and a later one tries again.
  }
}

void WritePath::await_sync(Sequence sequence) {
  reporting_memory(storage_.path(), [&] { buffer_->await_sync(sequence); });
}

}  // namespace pmtree::detail
