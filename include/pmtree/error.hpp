#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace pmtree {

enum class Errc {
  not_found = 1,     ///< There is no store there, and `create_if_missing` is off.
  locked,            ///< The store has a writer already, in this process or another.
  type_mismatch,     ///< The store holds other types.
  unsupported,       ///< A newer format, a mode that this device cannot give, or a call that a writer rules out.
  corrupt,           ///< A file is missing or damaged.
  too_large,         ///< A key, value or transaction is past its limit.
  no_space,          ///< The disk, `max_bytes`, DRAM or the address space is used up.
  invalid_argument,  ///< The call makes no sense: a NaN key, unsorted input, a folder that is not a store.
  io,                ///< The operating system failed a file operation.
  closed,            ///< The object was closed or moved from, or the transaction has ended.
  read_only,         ///< A write to a store that was opened with `read_only`.
  conflict,          ///< What a transaction read has changed, so its commit has changed nothing.
  expired,           ///< The old values that a snapshot needs are gone, as past `history_bytes`.
};

/// The enumerator's name, such as "no_space".
[[nodiscard]] std::string_view to_string(Errc code) noexcept;

/// Every failure. The message names the cause, the remedy and, where one is at hand, the store.
///
/// A write that throws has changed nothing, but `erase_range` keeps the steps that it had finished. After a failed sync
/// (`io`) the write may or may not have happened, and the store refuses writes until it is reopened.
class Error : public std::runtime_error {
 public:
  Error(Errc code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] Errc code() const noexcept { return code_; }

 private:
  Errc code_;
};

}  // namespace pmtree
