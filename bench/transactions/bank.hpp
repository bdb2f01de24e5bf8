#pragma once

#include <memory>

#include "trial.hpp"

namespace transactions {

/// Accounts that are numbered from 0, and start with nothing. Keys and balances have eight bytes.
class Bank {
 public:
  /// One thread's.
  class Teller {
   public:
    virtual ~Teller() = default;
    /// Reads two balances and moves 1 between them, in a serializable transaction. Returns how many tries that took.
    virtual unsigned transfer(std::uint64_t from, std::uint64_t to) = 0;
  };

  virtual ~Bank() = default;
  [[nodiscard]] virtual std::unique_ptr<Teller> teller() = 0;
  [[nodiscard]] virtual std::int64_t balance(std::uint64_t account) = 0;
};

[[nodiscard]] std::unique_ptr<Bank> open_pmtree(const std::filesystem::path& dir, const Settings& settings);
[[nodiscard]] std::unique_ptr<Bank> open_lmdb(const std::filesystem::path& dir, const Settings& settings);
[[nodiscard]] std::unique_ptr<Bank> open_rocksdb(const std::filesystem::path& dir, const Settings& settings,
                                                 Report& report);

}  // namespace transactions
