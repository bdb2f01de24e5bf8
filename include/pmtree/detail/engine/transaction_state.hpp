// A transaction: a snapshot, the writes that it keeps to itself until it commits, and what it has read.
//
// It is optimistic. Its commit is a batch that goes ahead only if neither the write buffer nor the history has anything
// newer than the snapshot among the keys and intervals that it has read (history/recorder.hpp). It then takes effect as
// if all of it had run there.
#pragma once

#include <array>
#include <cstdint>
#include <forward_list>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <variant>
#include <vector>

#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/rtree_part.hpp"
#include "pmtree/detail/engine/snapshot_state.hpp"
#include "pmtree/detail/engine/turns.hpp"
#include "pmtree/detail/engine/viewpoint.hpp"
#include "pmtree/detail/history/recorder.hpp"

namespace pmtree::detail {

/// Of a transaction's writes, each key counted once.
struct WriteSize {
  std::uint64_t keys = 0;
  std::uint64_t bytes = 0;

  /// Throws `too_large`.
  void require_within_limits() const;
};

/// A transaction's dealings with one index.
template <NodeLayout Layout>
class TransactionPart {
 public:
  using Key = typename Layout::Key;
  using Writes = std::pmr::map<typename Layout::OwnedKey, SharedValue, std::less<>>;

  /// An erase has looked at these keys. That is a read only once the caller has asked what it found.
  struct Erased {
    KeyInterval keys;
    bool is_range;
    bool is_asked = false;
  };

  /// The last seek from there found nothing before `end`. Another need not cross those keys again, or taking the first
  /// key and erasing it, over and over, would take quadratic time.
  struct Gap {
    std::optional<typename Layout::OwnedKey> from;
    bool inclusive;
    typename Layout::OwnedKey end;
  };

  TransactionPart(TransactionState& transaction, std::shared_ptr<Table> table,
                  std::pmr::memory_resource* memory) noexcept
      : transaction_(transaction), table_(std::move(table)), writes_(memory), sorted_(memory), keys_read_(memory) {}

  [[nodiscard]] TransactionState& transaction() const noexcept { return transaction_; }
  [[nodiscard]] IndexEngine<Layout>& engine() const noexcept { return static_cast<IndexEngine<Layout>&>(*table_); }

  [[nodiscard]] const Writes& writes() const noexcept { return writes_; }
  [[nodiscard]] const SharedValue* own_write(Key key) const noexcept {
    const auto found = writes_.find(key);
    return found != writes_.end() ? &found->second : nullptr;
  }
  /// Changes with each write.
  [[nodiscard]] std::uint64_t edits() const noexcept { return edits_; }

  [[nodiscard]] std::optional<Gap>& gap(bool forward) noexcept { return gaps_[forward ? 1 : 0]; }

  void note_read(Key key) { keys_read_.emplace_back(key); }
  /// The results last until the transaction ends.
  [[nodiscard]] KeyInterval& note_scan(KeyInterval keys) { return scans_.emplace_front(std::move(keys)); }
  [[nodiscard]] Erased& note_erase(KeyInterval keys, bool is_range) {
    return erased_.emplace_front(Erased{std::move(keys), is_range});
  }

  /// These throw `too_large`, and then have changed nothing. An absent value is an erase.
  void write(Key key, std::optional<std::string_view> value);
  /// Erases the keys that the snapshot shows in a bounded interval, and returns how many.
  std::size_t erase_range(const KeyInterval& keys, const std::shared_ptr<SnapshotState>& snapshot,
                          bool with_own_writes);

 private:
  friend TransactionState;

  [[nodiscard]] bool has_read() const noexcept;
  [[nodiscard]] bool has_unasked_range() const noexcept;
  // The caller is pinned for these two.
  [[nodiscard]] bool is_unchanged(const ListedSnapshot& since, std::uint32_t holder,
                                  bool with_unasked_ranges) const noexcept;
  [[nodiscard]] bool has_rival() const noexcept;
  void forget() noexcept;

  TransactionState& transaction_;
  std::shared_ptr<Table> table_;
  Writes writes_;
  std::pmr::vector<Write<Layout>> sorted_;  // The same, for the commit.
  std::uint64_t edits_ = 0;
  std::array<std::optional<Gap>, 2> gaps_;
  std::pmr::vector<typename Layout::OwnedKey> keys_read_;
  std::forward_list<KeyInterval> scans_;
  std::forward_list<Erased> erased_;
};

/// Views and cursors share it with the Transaction, and find it ended once that has gone.
class TransactionState final : public SnapshotState {
 public:
  explicit TransactionState(StoreEngine& store) : SnapshotState(store), store_(store) {}

  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  /// Throws `closed` if it has ended, or its store has.
  void require_running() const;
  [[nodiscard]] bool has_conflicted() const noexcept { return has_conflicted_; }
  [[nodiscard]] bool has_expired() const noexcept { return has_expired_ || status == Status::expired; }
  /// Adds what it would need to itself so as not to lose again.
  void add_claims(Turns::Claim& claim) const;

  template <NodeLayout Layout>
  [[nodiscard]] TransactionPart<Layout>& part_for(const IndexHandle<Layout>& handle);
  [[nodiscard]] RTreePart& rtree_part_for(const std::shared_ptr<Table>& table);

  /// Ends it, whatever happens. Returns false after a conflict. It lets go of `turn` before it waits for a sync.
  [[nodiscard]] bool commit(std::optional<Turns::Turn>& turn);
  void end() noexcept;

  WriteSize size;

 private:
  class Reads;
  using Part = std::variant<TransactionPart<WordLayout>, TransactionPart<PackedLayout>>;

  /// Of the indexes.
  template <class F>
  void for_each_part(const F& visit);
  /// Of the R-trees too.
  template <class F>
  [[nodiscard]] bool any_part(const F& holds) const;
  [[nodiscard]] std::optional<std::uint64_t> submit_at(SnapshotState& snapshot);
  [[nodiscard]] std::optional<std::uint64_t> submit();

  StoreEngine& store_;
  std::array<std::byte, 1024> first_memory_;  // Enough for a few keys.
  std::pmr::monotonic_buffer_resource memory_{first_memory_.data(), first_memory_.size()};
  std::pmr::map<const Table*, Part> parts_{&memory_};
  std::pmr::map<const Table*, RTreePart> rtree_parts_{&memory_};
  bool has_ended_ = false;
  bool has_conflicted_ = false;
  bool has_expired_ = false;
};

}  // namespace pmtree::detail
