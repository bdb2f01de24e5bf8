#include "pmtree/detail/engine/transaction_state.hpp"

#include <algorithm>

#include "pmtree/detail/engine/contention.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/platform/at_exit.hpp"

namespace pmtree::detail {
namespace {

constexpr std::uint64_t kMostKeysInTransaction = 1'000'000;
constexpr std::uint64_t kMostBytesInTransaction = std::uint64_t{2} << 30;

/// Unlike `std::visit`, it cannot throw by itself. A part is never without a value.
template <class F, class Variant>
decltype(auto) visit_part(const F& visit, Variant& part) {
  return part.index() == 0 ? visit(*std::get_if<0>(&part)) : visit(*std::get_if<1>(&part));
}

}  // namespace

void WriteSize::require_within_limits() const {
  if (keys <= kMostKeysInTransaction && bytes <= kMostBytesInTransaction) return;
  fail(Errc::too_large, "transaction", "it would write more than 1,000,000 keys or 2 GiB",
       "commit in parts, or use bulk_load or erase_range outside it");
}

template <class F>
void TransactionState::for_each_part(const F& visit) {
  for (auto& [table, part] : parts_) visit_part(visit, part);
}

template <class F>
bool TransactionState::any_part(const F& holds) const {
  return std::ranges::any_of(parts_, [&](const auto& named) { return visit_part(holds, named.second); }) ||
         std::ranges::any_of(rtree_parts_, [&](const auto& named) { return holds(named.second); });
}

class TransactionState::Reads final : public ReadSet {
 public:
  Reads(const TransactionState& transaction, SnapshotState& snapshot, bool with_unasked_ranges) noexcept
      : transaction_(transaction), snapshot_(snapshot), with_unasked_ranges_(with_unasked_ranges) {}

  [[nodiscard]] ListedSnapshot& snapshot() noexcept override { return snapshot_; }
  void require_open() const override {
    if (transaction_.any_part([](const auto& part) { return !part.engine().is_open(); })) fail_closed();
  }
  [[nodiscard]] bool is_unchanged(std::uint32_t holder) const noexcept override {
    return !transaction_.any_part(
        [&](const auto& part) { return !part.is_unchanged(snapshot_, holder, with_unasked_ranges_); });
  }
  [[nodiscard]] bool has_rival() const noexcept override {
    return transaction_.any_part([](const auto& part) { return part.has_rival(); });
  }

  /// Outside a commit, where the answer may be out of date at once.
  [[nodiscard]] bool is_unchanged_so_far() const {
    Storage& storage = transaction_.store_.storage();
    snapshot_.history().backlog().file_all();
    const Epochs::Pin pin(storage.epochs(), storage.participants().self());
    return is_unchanged(UndoRecord::kNobody) && snapshot_.is_alive();
  }

 private:
  const TransactionState& transaction_;
  SnapshotState& snapshot_;
  bool with_unasked_ranges_;
};

void TransactionState::require_running() const {
  if (!history().is_open()) fail_closed();
  if (has_ended_) require_alive();
}

template <NodeLayout Layout>
TransactionPart<Layout>& TransactionState::part_for(const IndexHandle<Layout>& handle) {
  require_running();
  auto part = parts_.find(&*handle);
  if (part == parts_.end()) {
    part = parts_.try_emplace(&*handle, std::in_place_type<TransactionPart<Layout>>, *this, handle.share(), &memory_)
               .first;
  }
  return std::get<TransactionPart<Layout>>(part->second);
}

RTreePart& TransactionState::rtree_part_for(const std::shared_ptr<Table>& table) {
  require_running();
  return rtree_parts_.try_emplace(table.get(), *this, table).first->second;
}

void TransactionState::add_claims(Turns::Claim& claim) const {
  claim.all = claim.all || has_expired();
  const auto add = [&](const Table* table) {
    if (std::ranges::find(claim.tables, table) == claim.tables.end()) claim.tables.push_back(table);
  };
  for (const auto& [table, part] : parts_) add(table);
  for (const auto& [table, part] : rtree_parts_) add(table);
}

void TransactionState::end() noexcept {
  if (std::exchange(has_ended_, true)) return;
  has_expired_ = has_expired();
  release();
  for_each_part([](auto& part) { part.forget(); });
  for (auto& [table, part] : rtree_parts_) part.forget();
}

/// With nothing to write, it takes effect at its snapshot.
std::optional<Sequence> TransactionState::submit_at(SnapshotState& snapshot) {
  std::pmr::vector<AnySortedPart> batch(&memory_);
  batch.reserve(parts_.size());
  for_each_part([&]<class Layout>(TransactionPart<Layout>& part) {
    if (!part.engine().is_open()) fail_closed();
    part.sorted_.clear();
    part.sorted_.reserve(part.writes_.size());
    for (const auto& [key, value] : part.writes_) {
      part.sorted_.push_back({{key, Layout::value_from_bytes(value.bytes())}, !value.is_present()});
    }
    if (!part.sorted_.empty()) batch.emplace_back(SortedPart<Layout>{&part.engine(), part.sorted_});
  });
  std::vector<RTreeWrite> rtrees;
  for (auto& [table, part] : rtree_parts_) {
    if (!part.engine().is_open()) fail_closed();
    if (const std::span items = part.sorted_writes(); !items.empty()) rtrees.emplace_back(part.engine(), items);
  }
  const bool erases_a_range = any_part([](const auto& part) { return part.has_unasked_range(); });
  if (!erases_a_range && !any_part([](const auto& part) { return part.has_read(); })) {
    return submit_batch(store_, batch, nullptr, rtrees);
  }
  Reads reads(*this, snapshot, true);
  if (batch.empty() && rtrees.empty() && erases_a_range && !reads.is_unchanged_so_far()) return std::nullopt;
  return submit_batch(store_, batch, &reads, rtrees);
}

/// A range that was erased without being read must be empty at the commit, whatever has been put there since. So the
/// transaction moves to a later snapshot, if all that it has really read is the same there, and erases those keys too.
std::optional<Sequence> TransactionState::submit() {
  std::optional<Sequence> sequence = submit_at(*this);
  if (sequence || !any_part([](const auto& part) { return part.has_unasked_range(); })) return sequence;

  const bool has_read = any_part([](const auto& part) { return part.has_read(); });
  std::shared_ptr<SnapshotState> present;
  for (Contention contention; !sequence;) {
    contention.note_loss(*this);
    contention.prepare(store_);
    const auto later = std::make_shared<SnapshotState>(store_);
    if (has_read && !Reads(*this, present != nullptr ? *present : *this, false).is_unchanged_so_far()) break;
    present = later;
    try {
      for_each_part([&](auto& part) {
        for (const auto& erased : part.erased_) {
          if (erased.is_range && !erased.is_asked) part.erase_range(erased.keys, present, false);
        }
      });
      sequence = submit_at(*present);
    } catch (const Error& error) {
      if (error.code() != Errc::expired) throw;
    }
    has_expired_ = has_expired_ || !present->is_alive();
  }
  return sequence;
}

bool TransactionState::commit(std::optional<Turns::Turn>& turn) {
  require_running();
  std::optional<Sequence> sequence;
  {
    const AtExit over([&] {
      end();
      turn.reset();
    });
    sequence = reporting_memory(store_.storage().path(), [&] { return submit(); });
  }
  has_conflicted_ = !sequence;
  has_expired_ = has_expired_ && has_conflicted_;  // One that has committed must never be tried again.
  // After a conflict, another try would lose again until its snapshot can show the winner's write.
  sequence ? store_.write_path().await_promise(*sequence) : store_.write_path().await_visible();
  return sequence.has_value();
}

}  // namespace pmtree::detail
