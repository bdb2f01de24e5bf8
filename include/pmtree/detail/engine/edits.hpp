// What an Index::Edit does, on encoded keys and values. The viewpoint is a transaction's.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "pmtree/detail/engine/viewpoint.hpp"

namespace pmtree::detail {

/// Makes an erase count as a read. It does nothing if the answer came from the transaction's own writes.
class ReadOnDemand {
 public:
  ReadOnDemand(std::shared_ptr<const TransactionState> transaction, bool* is_asked) noexcept
      : transaction_(std::move(transaction)), is_asked_(is_asked) {}

  /// Throws `closed` if the transaction has ended.
  void ask() const;

 private:
  std::shared_ptr<const TransactionState> transaction_;
  bool* is_asked_;
};

template <NodeLayout Layout>
struct Edits {
  using Key = typename Layout::Key;

  static void put(const Viewpoint<Layout>& viewpoint, const typename Layout::Record& record);
  [[nodiscard]] static std::pair<bool, ReadOnDemand> erase(const Viewpoint<Layout>& viewpoint, Key key);
  [[nodiscard]] static std::pair<std::size_t, ReadOnDemand> erase_range(const Viewpoint<Layout>& viewpoint, Key from,
                                                                        Key to);
};

}  // namespace pmtree::detail
