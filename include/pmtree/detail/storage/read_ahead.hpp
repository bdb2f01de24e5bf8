#pragma once

#include <cstdint>

#include "pmtree/detail/storage/read_around.hpp"
#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

class Storage;

/// Asks a disk for the pages that a reader is coming to, while its blocks lie one after another in either direction.
/// Elsewhere it reads around them. The kernel's own read-ahead would build large folios, which make syncs slow.
class ReadAhead {
 public:
  /// The reader is about to read these bytes. Safe for any value of `ref`.
  void note(const Storage& storage, Ref ref, std::uint64_t bytes) noexcept;
  [[nodiscard]] ReadAround& around() noexcept { return around_; }

 private:
  Ref last_ = 0;
  std::uint64_t last_bytes_ = 0;
  std::uint64_t in_order_ = 0;  // Bytes, of late.
  Ref asked_from_ = 0;
  Ref asked_to_ = 0;
  ReadAround around_;
};

}  // namespace pmtree::detail
