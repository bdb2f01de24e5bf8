#pragma once

#include <optional>

#include "pmtree/detail/engine/turns.hpp"

namespace pmtree::detail {

class StoreEngine;
class TransactionState;

/// How one piece of work gets through in the end. At first it just tries again. After some losses it takes a turn for
/// each try, and each turn that it loses makes the next one longer.
class Contention {
 public:
  void note_loss(const TransactionState& loser);
  /// Before the next try takes its snapshot.
  void prepare(StoreEngine& store);

  std::optional<Turns::Turn> turn;

 private:
  unsigned losses_ = 0;
  Turns::Claim claim_;
  std::optional<Turns::Clock::time_point> started_;  // Of the present try, unless that has a turn.
  Turns::Clock::duration longest_try_ = {};
};

}  // namespace pmtree::detail
