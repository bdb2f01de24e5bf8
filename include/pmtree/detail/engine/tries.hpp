#pragma once

#include <memory>
#include <type_traits>

#include "pmtree/transaction.hpp"

namespace pmtree::detail {

class Contention;

/// The transactions of one call of `transact`.
class Tries {
 public:
  explicit Tries(Store& store) noexcept;
  Tries(const Tries&) = delete;
  Tries& operator=(const Tries&) = delete;
  ~Tries();

  /// Any earlier one has lost.
  [[nodiscard]] Transaction begin();
  /// Commits the last one, unless its body has ended it. Returns false after a conflict.
  [[nodiscard]] bool commit();
  /// Whether the error says that the last one has lost, and is not some other's that has passed through its body.
  [[nodiscard]] bool is_own_loss(const Error& error) const noexcept;

 private:
  Store& store_;
  std::shared_ptr<TransactionState> state_;
  std::unique_ptr<Contention> contention_;  // From the first loss on.
};

/// What `transact` returns for a body that returns T.
template <class T>
struct Settled {
  using Type = T;
};
template <class T>
struct Settled<Erased<T>> {
  using Type = T;
};

template <class F>
auto run_until_committed(Store& store, F& body) {
  using Result = typename Settled<std::remove_cvref_t<std::invoke_result_t<F&, Transaction&>>>::Type;
  for (Tries tries(store);;) {
    Transaction transaction = tries.begin();
    try {
      if constexpr (std::is_void_v<Result>) {
        body(transaction);
        if (tries.commit()) return;
      } else {
        Result result = body(transaction);
        if (tries.commit()) return result;
      }
    } catch (const Error& error) {
      if (!tries.is_own_loss(error)) throw;
    }
  }
}

}  // namespace pmtree::detail
