#pragma once

#include <cstdint>
#include <forward_list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pmtree/detail/engine/rtree_write.hpp"

namespace pmtree::detail {

class TransactionState;

/// Calls `visit` on the newest undo record of each entry that matches, and that may have been written after `since`,
/// until it returns false. Returns whether it never did. The caller is pinned.
bool for_each_changed(const RTreeEngine& engine, spatial::Relation relation, const std::uint64_t* box, Time since,
                      FunctionRef<bool(const UndoRecord&, const spatial::Record&)> visit);

/// A transaction's dealings with one R-tree. Its writes say only how each number of copies changes, and so read
/// nothing.
class RTreePart {
 public:
  RTreePart(TransactionState& transaction, std::shared_ptr<Table> table) noexcept
      : transaction_(transaction), table_(std::move(table)) {}

  [[nodiscard]] TransactionState& transaction() const noexcept { return transaction_; }
  [[nodiscard]] RTreeEngine& engine() const noexcept { return static_cast<RTreeEngine&>(*table_); }

  [[nodiscard]] spatial::Recount own_write(std::string_view key) const noexcept;
  /// Throws `too_large`, and then has changed nothing.
  void write(std::string_view key, spatial::Recount recount);
  void gather_own_writes(spatial::Relation relation, const std::uint64_t* box, spatial::Recounts& recounts) const;

  void note_window(spatial::Relation relation, const std::uint64_t* box);
  /// An erase has looked at the entry. That is a read once the result has been set, which lasts until the end.
  [[nodiscard]] bool& note_erase(std::string_view key) { return erased_.emplace_front(key, false).second; }

  // For the commit, as a TransactionPart's.
  [[nodiscard]] bool has_read() const noexcept;
  [[nodiscard]] static bool has_unasked_range() noexcept { return false; }
  [[nodiscard]] bool is_unchanged(const ListedSnapshot& since, std::uint32_t holder,
                                  bool with_unasked_ranges) const noexcept;
  /// A commit that writes to an R-tree always holds its keys.
  [[nodiscard]] static bool has_rival() noexcept { return false; }
  [[nodiscard]] std::span<RTreeWrite::Item> sorted_writes();
  void forget() noexcept;

 private:
  struct Window {
    spatial::Relation relation;
    spatial::Record box;
  };

  TransactionState& transaction_;
  std::shared_ptr<Table> table_;
  std::map<std::string, spatial::Recount, std::less<>> writes_;
  std::vector<RTreeWrite::Item> sorted_;
  std::vector<Window> windows_;
  std::forward_list<std::pair<std::string, bool>> erased_;
};

}  // namespace pmtree::detail
