// The public Transaction, and the loop behind `transact`.
#include "pmtree/transaction.hpp"

#include <utility>

#include "pmtree/detail/engine/contention.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/store.hpp"

namespace pmtree {

Snapshot Store::snapshot() const {
  detail::StoreEngine& store = detail::engine_of(*this);
  const auto take = [&] { return std::make_shared<detail::SnapshotState>(store, /*own_wants_copies=*/true); };
  return Snapshot(detail::reporting_memory(store.storage().path(), take));
}

Transaction Store::begin() {
  detail::StoreEngine& store = detail::engine_of(*this);
  return Transaction(detail::reporting_memory(store.storage().path(),
                                              [&] { return std::make_shared<detail::TransactionState>(store); }));
}

Transaction& Transaction::operator=(Transaction&& other) noexcept {
  if (this == &other) return *this;
  rollback();
  state_ = std::move(other.state_);
  return *this;
}

void Transaction::commit() {
  if (state_ == nullptr) detail::fail_closed();
  if (std::optional<detail::Turns::Turn> no_turn; state_->commit(no_turn)) return;
  throw Error(Errc::conflict,
              "pmtree: what the transaction read has changed since, so it has changed nothing; "
              "run it again, as Store::transact does");
}

void Transaction::rollback() noexcept {
  if (state_ != nullptr) state_->end();
}

namespace detail {

Tries::Tries(Store& store) noexcept : store_(store) {}
Tries::~Tries() = default;

Transaction Tries::begin() {
  if (state_ != nullptr) {
    StoreEngine& store = engine_of(store_);
    reporting_memory(store.storage().path(), [&] {
      if (contention_ == nullptr) contention_ = std::make_unique<Contention>();
      contention_->note_loss(*state_);
      contention_->prepare(store);
    });
  }
  Transaction transaction = store_.begin();
  state_ = transaction.state_;
  return transaction;
}

bool Tries::commit() {
  if (state_->has_ended()) return !state_->has_conflicted();
  std::optional<Turns::Turn> no_turn;
  return state_->commit(contention_ != nullptr ? contention_->turn : no_turn);
}

bool Tries::is_own_loss(const Error& error) const noexcept {
  return error.code() == Errc::conflict ? state_->has_conflicted()
                                        : error.code() == Errc::expired && state_->has_expired();
}

}  // namespace detail
}  // namespace pmtree
