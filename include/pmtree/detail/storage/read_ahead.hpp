#pragma once

#include <cstdint>

#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

class Storage;

/// Asks a disk for the pages that a reader is coming to, while its blocks lie one after another in either direction.
/// The pools are mapped without the kernel's own read-ahead, whose large folios make syncs slow.
class ReadAhead {
 public:
  /// The reader is about to read these bytes.
  void note(const Storage& storage, Ref ref, std::uint64_t bytes) noexcept;

 private:
  Ref last_ = 0;
  std::uint64_t last_bytes_ = 0;
  std::uint64_t in_order_ = 0;  // Bytes, of late.
  Ref asked_from_ = 0;
  Ref asked_to_ = 0;
};

}  // namespace pmtree::detail
