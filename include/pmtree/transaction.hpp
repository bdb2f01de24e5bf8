#pragma once

#include <memory>
#include <utility>

#include "pmtree/detail/engine/edits.hpp"
#include "pmtree/detail/index_fwd.hpp"
#include "pmtree/error.hpp"

namespace pmtree {

class Store;
namespace detail {
class Tries;
}

/// Reads and writes in any of a store's indexes and R-trees, from `Store::begin` or `Store::transact`. Use it with
/// their `in`.
///
/// It reads the store as it was when it began, with its own writes. Nobody else sees those until it commits. Any number
/// run at once, and they are serializable, phantoms included, against each other and against plain writes. One that
/// only reads never conflicts, nor does one that only writes.
///
/// It may write 1,000,000 keys and 2 GiB. A call that would pass that throws `too_large`, and changes nothing.
///
/// It is move-only, and for one thread at a time. Once it has ended, it and all that came from it throw `closed`.
class Transaction {
 public:
  Transaction(Transaction&& other) noexcept = default;
  Transaction& operator=(Transaction&& other) noexcept;
  ~Transaction() { rollback(); }

  /// Ends it. The writes are atomic across indexes, to readers and after a crash, and as durable as a `put`. If
  /// something that it read has been written since, or it has read and then expired, this throws `conflict` and has
  /// changed nothing.
  void commit();
  /// Ends it without a change. It is harmless if it has ended already.
  void rollback() noexcept;

 private:
  friend Store;
  friend detail::Tries;
  template <class, class>
  friend class Index;
  template <std::size_t, class>
  friend class RTree;

  explicit Transaction(std::shared_ptr<detail::TransactionState> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<detail::TransactionState> state_;
};

/// What an erase in a transaction found. It converts to T, and only that makes the erase a read, which can conflict.
/// Convert it before the transaction ends.
template <class T>
class Erased {
 public:
  operator T() const {
    read_.ask();
    return found_;
  }

 private:
  template <class, class>
  friend class Index;
  template <std::size_t, class>
  friend class RTree;

  explicit Erased(std::pair<T, detail::ReadOnDemand> outcome) noexcept
      : found_(outcome.first), read_(std::move(outcome.second)) {}

  T found_;
  detail::ReadOnDemand read_;
};

}  // namespace pmtree
