#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/table_handle.hpp"
#include "pmtree/detail/history/change_filter.hpp"
#include "pmtree/detail/history/shared_value.hpp"

namespace pmtree::detail {

class SnapshotState;
class TransactionState;
template <NodeLayout Layout>
class TransactionPart;
template <NodeLayout Layout>
class IndexCopy;

template <NodeLayout Layout>
using IndexHandle = EngineHandle<IndexEngine<Layout>>;

/// An index as a snapshot or a transaction sees it: the live index, with some keys *overridden*. It keeps both alive.
template <NodeLayout Layout>
class Viewpoint {
 public:
  using Key = typename Layout::Key;

  Viewpoint(const IndexHandle<Layout>& handle, const std::shared_ptr<SnapshotState>& snapshot);
  Viewpoint(const IndexHandle<Layout>& handle, const std::shared_ptr<TransactionState>& transaction);
  /// The caller keeps the index alive.
  Viewpoint(IndexEngine<Layout>& engine, const std::shared_ptr<SnapshotState>& snapshot) noexcept;

  [[nodiscard, gnu::always_inline]] IndexEngine<Layout>& engine() const {
    if (table_ == nullptr || !table_->is_open()) [[unlikely]] {
      fail_closed();
    }
    return static_cast<IndexEngine<Layout>&>(*table_);
  }
  [[nodiscard]] const std::shared_ptr<Table>& table() const noexcept { return table_; }
  [[nodiscard]] SnapshotState& snapshot() const noexcept { return *snapshot_; }
  [[nodiscard]] const std::shared_ptr<SnapshotState>& shared_snapshot() const noexcept { return snapshot_; }
  /// For reads of the live index, which must pass over the buffered writes that are newer.
  [[nodiscard, gnu::always_inline]] const ListedSnapshot* listed() const noexcept { return listed_; }
  /// Null at a snapshot.
  [[nodiscard]] TransactionPart<Layout>* part() const noexcept { return part_; }

  /// Whether the snapshot has a copy of the index, which then answers every read. Once true it stays so.
  /// The caller has called `engine`, which refuses a viewpoint that has been moved from.
  [[nodiscard, gnu::always_inline]] bool is_copied() const noexcept {
    if (listed_->is_plain.load()) [[likely]] {
      return false;
    }
    return listed_->time < copied_before_->load();
  }
  /// That copy, which lasts while the caller stays pinned. Throws if the snapshot has expired.
  [[nodiscard]] const IndexCopy<Layout>& copy(const IndexEngine<Layout>& engine) const;
  /// The key's value there.
  [[nodiscard]] SharedValue copied_value(Key key) const;
  /// The same for an index of words, in so few instructions that the processor overlaps several lookups.
  struct CopiedWord {
    std::uint64_t value;
    bool is_present;
  };
  [[nodiscard]] CopiedWord copied_word(Key key) const;

  /// What to give without reading the live index, if anything. An old value is final once the history has it.
  [[nodiscard, gnu::always_inline]] std::optional<SharedValue> settled_value(const IndexEngine<Layout>& engine,
                                                                             Key key) const {
    return part_ == nullptr && may_have_changed(engine, key) ? old_value(key) : std::nullopt;
  }

  // A reader asks these after it has read the live index.

  /// Whether what it has read is certainly the answer.
  [[nodiscard, gnu::always_inline]] bool is_present_state() const noexcept {
    return part_ == nullptr && clock_->stands_at(*listed_) && !is_copied() && listed_->is_alive();
  }
  [[nodiscard, gnu::always_inline]] bool is_present_state(const IndexEngine<Layout>& engine, Key key) const noexcept {
    // Each instruction here leaves less room for the processor to overlap lookups of words, so they skip the clock.
    if (Layout::kFixedSize && !filter_->may_hold(engine.hash_of(key), *listed_) && listed_->is_plain.load())
        [[likely]] {
      return true;
    }
    return part_ == nullptr && !may_have_changed(engine, key) && !is_copied() && listed_->is_alive();
  }
  /// What to give instead, if anything. A transaction notes the key as read.
  [[nodiscard]] std::optional<SharedValue> override_of(Key key) const;
  /// The same from the history alone.
  [[nodiscard]] std::optional<SharedValue> old_value(Key key) const;

  /// Takes some records, which lack their large values until `live` makes them whole. Returns whether the scan goes on.
  using VisitRun = FunctionRef<bool(std::span<const typename Layout::Record> run, IndexScanner<Layout>& live)>;
  /// Visits up to `limit` records from `from` on, ascending.
  void scan(Key from, std::size_t limit, VisitRun visit) const;

 private:
  [[nodiscard, gnu::always_inline]] bool may_have_changed(const IndexEngine<Layout>& engine, Key key) const noexcept {
    return !clock_->stands_at(*listed_) && filter_->may_have_changed(engine.hash_of(key), *listed_);
  }

  Viewpoint(std::shared_ptr<Table> table, std::shared_ptr<SnapshotState> snapshot) noexcept;

  std::shared_ptr<Table> table_;
  std::shared_ptr<SnapshotState> snapshot_;
  const ListedSnapshot* listed_;  // The same object. In users' code SnapshotState is an incomplete type.
  const std::atomic<Time>* copied_before_;
  const Clock* clock_;
  const ChangeFilter* filter_;
  TransactionPart<Layout>* part_ = nullptr;
};

}  // namespace pmtree::detail
