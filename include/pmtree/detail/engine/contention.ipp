#include "pmtree/detail/engine/contention.hpp"

#include <algorithm>
#include <thread>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"

namespace pmtree::detail {
namespace {

constexpr unsigned kLossesBeforeATurn = 8;
/// From here on the winner may be a thread that has been preempted while it holds the keys.
constexpr unsigned kLossesBeforeYielding = 2;

}  // namespace

void Contention::note_loss(const TransactionState& loser) {
  turn.reset();
  if (started_) longest_try_ = std::max(longest_try_, Turns::Clock::now() - *started_);
  started_.reset();
  ++losses_;
  loser.add_claims(claim_);
}

void Contention::prepare(StoreEngine& store) {
  if (losses_ < kLossesBeforeATurn) {
    if (losses_ >= kLossesBeforeYielding) std::this_thread::yield();
    started_ = Turns::Clock::now();
    return;
  }
  // A try with a turn is not timed, since it may have waited for the very writer that its turn holds back.
  const Turns::Clock::duration lease = (losses_ - kLossesBeforeATurn + 1) * (2 * longest_try_ + Turns::kShortLease);
  turn.emplace(store.write_path().turns(), claim_, lease);
  static_cast<void>(WriteGate::Pause(store.storage().gate()));  // The writers that had got past the claims finish.
  store.write_path().await_visible();
  turn->renew(lease);
}

}  // namespace pmtree::detail
