#include "pmtree/detail/engine/write_path.hpp"

#include "pmtree/detail/engine/store_engine.hpp"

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
auto WritePath::attempt(std::span<Table* const> tables, Mutation& mutation, Participant& self, const Make& make)
    -> Outcome {
  if (Table* const busy = admit(tables)) return {Outcome::loading, busy};
  Mutation::Attempt attempt = {self, nullptr};
  if (!history_.snapshots().recording().load(std::memory_order_relaxed) && mutation.reads() == nullptr) {
    const bool made = make(attempt);
    return {made ? Outcome::over : Outcome::declined, nullptr, attempt.depends_on};
  }
  if (turns_->holds_back(tables)) return {Outcome::claimed};
  if (ReadSet* const reads = mutation.reads()) {
    reads->require_open();
    // Without its snapshot it is refused, as after a conflict. Recording may even have stopped.
    if (!reads->snapshot().is_alive()) return {Outcome::over};
  }
  Recorder recorder(history_, self, mutation.reads());
  attempt.recorder = &recorder;
  mutation.save_old_values(recorder);
  if (!make(attempt)) return {Outcome::declined};
  recorder.finish();
  return {Outcome::over, nullptr, attempt.depends_on, recorder.bytes()};
}

auto WritePath::try_to_run(std::span<Table* const> tables, Mutation& mutation) -> Outcome {
  Participant& self = storage_.participants().self();
  {
    const WriteGate::Pass pass(storage_.gate(), self);
    const Outcome outcome = attempt(tables, mutation, self, [&](Mutation::Attempt& own) {
      if (buffer_ != nullptr) return mutation.try_with(*buffer_, own);
      mutation.apply(own);
      return true;
    });
    if (outcome.kind != Outcome::declined) return outcome;
  }
  const Exclusive exclusive(*this);
  return attempt(tables, mutation, self, [&](Mutation::Attempt& own) {
    exclusive.shortage() != nullptr ? mutation.apply_in_full_store(own, *exclusive.shortage()) : mutation.apply(own);
    return true;
  });
}

Sequence WritePath::submit(std::span<Table* const> tables, Mutation& mutation) {
  const Outcome last = reporting_memory(storage_.path(), [&] {
    for (std::optional<Turns::Turn> turn;;) {
      const Outcome outcome = try_to_run(tables, mutation);
      if (outcome.kind == Outcome::over) return outcome;
      turn.reset();
      if (outcome.kind == Outcome::claimed) {
        turn.emplace(turns_, Turns::Claim(), Turns::kShortLease);
      } else {
        const std::lock_guard until_loaded(outcome.busy->loading_);
      }
    }
  });
  if (last.recorded_bytes != 0 && history_.tidy(last.recorded_bytes)) {
    const WriteGate::Pause pause(storage_.gate());
    history_.stop_recording();
  }
  return last.depends_on;
}

void WritePath::await_promise(Sequence sequence) {
  if (sequence != 0) reporting_memory(storage_.path(), [&] { buffer_->await_promise(sequence); });
}

}  // namespace pmtree::detail
