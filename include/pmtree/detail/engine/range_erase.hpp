#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {

/// `erase_range`, in steps. Through the write buffer, or beside a snapshot, each step is a batch that erases the next
/// keys, so that nobody else waits for the whole range. A key that a step misses was inserted after it.
template <NodeLayout Layout>
class RangeErase final : Mutation {
 public:
  using Key = typename Layout::Key;
  using OwnedKey = typename Layout::OwnedKey;

  RangeErase(IndexEngine<Layout>& index, Key from, std::optional<Key> to)
      : index_(index), from_(OwnedKey(from)), to_(to) {}

  /// Returns how many keys it has erased.
  std::size_t run() {
    Table* const table = &index_;
    while (from_) {
      step_ = {};
      try {
        index_.store().write_path().run({&table, holds_load_lock_ ? 0U : 1U}, *this);
        most_keys_ = std::min(2 * most_keys_, kMostKeys);
      } catch (const Error& error) {
        // A full store may have no room for a batch, but always has room to erase one key.
        if (error.code() != Errc::no_space || step_.keys.size() <= 1) throw;
        most_keys_ = 1;
      }
    }
    return erased_;
  }

  /// Empties the tree that the caller is loading.
  static void undo_load(IndexEngine<Layout>& index) {
    RangeErase all(index, Key(), std::nullopt);
    all.holds_load_lock_ = true;
    all.run();
  }

 private:
  static constexpr std::size_t kMostKeys = 4096;

  struct Step {
    std::vector<OwnedKey> keys;
    std::optional<OwnedKey> next;
  };

  [[nodiscard]] Step read_step() const {
    const std::size_t most_bytes = index_.buffer() != nullptr ? index_.buffer()->ample_batch_bytes() : SIZE_MAX;
    Step step;
    std::size_t bytes = 0;
    IndexScanner<Layout> scanner(index_, Reading::keys);
    const Key from = *from_;
    for (auto page = scanner.seek({Direction::forward, from}, kSlots); !page.empty(); page = scanner.more(kSlots)) {
      for (const auto& record : page) {
        if (to_ && record.key >= *to_) return step;
        if (step.keys.size() == most_keys_ || bytes > most_bytes) {
          step.next = OwnedKey(record.key);
          return step;
        }
        step.keys.emplace_back(record.key);
        bytes += LogRecord::bytes_for({KeyBytes(record.key).view(), {}, true, index_.base().owner()});
      }
    }
    return step;
  }

  [[nodiscard]] std::vector<Write<Layout>> erases() const {
    std::vector<Write<Layout>> all;
    all.reserve(step_.keys.size());
    for (const OwnedKey& key : step_.keys) all.push_back({{key, {}}, true});
    return all;
  }

  void end_step(std::size_t erased) noexcept {
    erased_ += erased;
    from_ = std::move(step_.next);
  }

  void save_old_values(Recorder& recorder) override {
    step_ = read_step();
    for (const OwnedKey& key : step_.keys) index_.save_old_value(recorder, key);
  }

  bool try_with(WriteBuffer& buffer, Attempt& attempt) override {
    if (holds_load_lock_) return false;
    step_ = read_step();
    const std::vector<Write<Layout>> writes = erases();
    WritePlan plan(buffer.filter(), writes.size());
    plan.add<Layout>(*index_.own_buffer(), writes);
    if (!writes.empty() && !buffer.write_and_count(attempt.self, plan, attempt.recorder)) return false;
    attempt.note_outcome(plan);
    end_step(static_cast<std::size_t>(std::ranges::count_if(plan.steps(), &WritePlan::Step::present)));
    return true;
  }

  void apply(Attempt& attempt) override {
    if (attempt.recorder == nullptr) {
      step_ = {};
      return end_step(index_.tree().erase_range(attempt.self, *from_, to_));
    }
    const std::vector<Write<Layout>> writes = erases();
    if (writes.size() == 1) {
      index_.tree().write(attempt.self, writes.front(), {Condition<Layout>::present, {}, attempt.recorder});
    } else {
      const AnyTreeWrites part = TreeWrites<Layout>{&index_.tree(), writes};
      index_.tree().forest().apply(attempt.self, {&part, 1}, Role::shared_writer, attempt.recorder);
    }
    end_step(attempt.recorder->saved());
  }

  void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
    const auto is_buffered = [&](Key key) { return index_.own_buffer()->find(KeyBytes(key).view()).has_value(); };
    const auto revoke = [&](Key key) {
      bypass.revoke(*index_.own_buffer(), KeyBytes(key).view(), attempt.recorder,
                    [&] { index_.tree().write(attempt.self, {{key, {}}, true}, {Condition<Layout>::present}); });
    };
    if (attempt.recorder != nullptr) {
      if (std::ranges::none_of(step_.keys, is_buffered)) return apply(attempt);
      if (step_.keys.size() > 1) bypass.fail();
      revoke(step_.keys.front());
      return end_step(1);
    }
    // The tree is erased up to each buffered key in turn, so that a crash still leaves the range erased from its start.
    step_ = {};
    Step step = read_step();
    for (OwnedKey& key : step.keys) {
      if (!is_buffered(key)) continue;
      index_.tree().erase_range(attempt.self, *from_, key);
      revoke(key);
      from_ = std::move(key);
    }
    index_.tree().erase_range(attempt.self, *from_, step.next ? Key(*step.next) : to_);
    step_.next = std::move(step.next);
    end_step(step.keys.size());
  }

  IndexEngine<Layout>& index_;
  std::optional<OwnedKey> from_;
  std::optional<Key> to_;
  bool holds_load_lock_ = false;
  std::size_t most_keys_ = kMostKeys;
  Step step_;  // It has no keys unless they are erased as a batch.
  std::size_t erased_ = 0;
};

}  // namespace pmtree::detail
