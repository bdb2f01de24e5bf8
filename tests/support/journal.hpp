// The model for writes that may be lost after they have returned. A crash may keep any set of operations that includes
// those that were promised, and with each operation, all that had returned before it began.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/ledger.hpp"

namespace pmtree::testing {

class Journal {
 public:
  /// How many operations of each of the two writers.
  using Counts = std::array<std::size_t, 2>;

  explicit Journal(Contents start = {});

  /// An operation that is all or nothing. No other writer's that is in flight has any of its keys.
  void begin(const std::vector<Change>& changes, unsigned writer);
  /// All that the writer has begun has returned.
  void end(unsigned writer) { returned_.at(writer) = operations_.at(writer).size() - 1; }
  /// So many must survive power loss.
  void promise(Counts counts);

  [[nodiscard]] Counts returned() const noexcept { return returned_; }
  /// What all that has been begun leaves.
  [[nodiscard]] const Contents& latest() const noexcept { return latest_; }

  /// A later kill need not keep what this may have taken.
  void lose_power() noexcept { returned_ = promised_; }
  [[nodiscard]] bool allows(const Contents& found) const;

 private:
  struct Operation {
    std::uint64_t digest = 0;  // What it and the writer's earlier ones add to the digest of the contents.
    Counts follows = {};
  };

  Contents latest_;
  std::array<std::vector<Operation>, 2> operations_;  // Each starts with one that stands for none.
  Counts returned_ = {};
  Counts promised_ = {};
};

}  // namespace pmtree::testing
