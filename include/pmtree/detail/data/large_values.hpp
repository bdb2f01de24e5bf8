#pragma once

#include <string>
#include <string_view>

#include "pmtree/detail/storage/holds.hpp"
#include "pmtree/detail/storage/read_ahead.hpp"

namespace pmtree::detail {

class Storage;

/// The overflow records that one reader has met. It holds their blocks, and reads a value only when that is asked for.
class LargeValues {
 public:
  explicit LargeValues(const Storage& storage) noexcept : storage_(storage) {}

  /// The caller has been pinned since it found the chain.
  void hold(Ref chain);
  void clear() noexcept {
    hold_.clear();
    held_ = read_ = prefetched_ = 0;
  }

  /// The value of a chain that is held: in place, unless it lies in several pieces. It lasts until the next call or
  /// `clear`, whatever becomes of the store. Throws `closed` if that has been closed already.
  [[nodiscard]] std::string_view value_of(Ref chain);

 private:
  void prefetch_following() noexcept;

  const Storage& storage_;
  Hold hold_;
  // Counts of chains, since `clear`.
  std::size_t held_ = 0;
  std::size_t read_ = 0;
  std::size_t prefetched_ = 0;
  ReadAhead ahead_;
  std::string joined_;
};

}  // namespace pmtree::detail
