#pragma once

#include <string>
#include <string_view>

#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/storage/holds.hpp"
#include "pmtree/detail/storage/read_ahead.hpp"

namespace pmtree::detail {

/// A scan has come to this value, whose header may be unverified. One of over a chunk is asked for on its own.
inline void note_value(const Storage& storage, Ref chain, const OverflowPiece& header, ReadAhead& ahead) noexcept {
  if (header.next() == 0) {
    ahead.note(storage, chain, sizeof header + header.key_bytes + header.part_bytes());
  } else if (header.value_bytes < kChunkBytes && header.extent() != 0) {
    ahead.note(storage, header.extent(), header.value_bytes);
  }
}

/// The overflow records that one reader has met. It holds their blocks, and reads a value only when that is asked for.
class LargeValues {
 public:
  explicit LargeValues(const Storage& storage) noexcept : storage_(storage) {}

  /// The caller has been pinned since it found the chain.
  void hold(Ref chain) {
    hold_.add(storage_.holds(), chain);
    if (ahead_.around().is_cold()) read_value_early(storage_, chain, ahead_.around());
    if (held_++ < kHeadersAhead) prefetch(&storage_.at<OverflowPiece>(chain));
  }
  void clear() noexcept {
    hold_.clear();
    held_ = read_ = prefetched_ = 0;
  }

  /// The next chains are those of another scan.
  void restart() noexcept { ahead_.around().restart(); }

  /// The value of a chain that is held: in place, unless it lies in several pieces. It lasts until the next call or
  /// `clear`, whatever becomes of the store. Throws `closed` if that has been closed already.
  [[nodiscard]] std::string_view value_of(Ref chain);

 private:
  /// A chain's header is fetched so many values before its turn.
  static constexpr std::size_t kHeadersAhead = 24;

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
