#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {

/// A whole file in memory, aligned for huge pages. A child of `fork` does not get it: it would keep the file locked,
/// and its pages in the cache.
class Mapping {
 public:
  enum class Mode : std::uint8_t {
    shared,
    dax,  ///< Stores are durable once flushed from the cache.
    read,
    overlay,  ///< It shows the file, but for the pages that are stored to. Those become private copies.
  };

  Mapping(const File& file, std::uint64_t bytes, Mode mode);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }
  /// Maps the file anew, at the same address.
  void remap(const File& file, Mode mode);
  /// Reads these pages in and maps them. Returns false where an access would signal. Before Linux 5.14 it does nothing.
  [[nodiscard]] bool populate(ByteRange range) const noexcept;
  /// The same, but throws `io`.
  void require_readable(const File& file, ByteRange range) const;
  /// Whether reading these bytes, which lie within one huge page, would need no disk.
  [[nodiscard]] bool is_cached(ByteRange range) const noexcept;
  /// The kernel caches a file that is read in order, as by `cp`, in folios of up to a huge page, and a store into a
  /// folio needs blocks for all of it. This evicts those around `range` that could reach into a hole. It cannot evict
  /// one that another process has mapped, and returns `range` widened to how far those may reach.
  ByteRange evict_folios_over_holes(const File& file, ByteRange range) const noexcept;

  /// Has AddressSanitizer report any access to these bytes, for as long as they are mapped or until `unpoison`.
  void poison(ByteRange range) const noexcept;

  /// Leaves the caller to unmap it.
  [[nodiscard]] std::span<std::byte> release() noexcept { return std::exchange(bytes_, {}); }
  /// The same, once it has replaced the file by private memory that holds only these parts. Throws `std::bad_alloc`.
  [[nodiscard]] std::span<std::byte> release_as_copy_of(std::span<const std::span<std::byte>> parts);

 private:
  /// Clearing the sanitizer's shadow of a whole pool would take longer than opening a small store.
  void unpoison_all() const noexcept;

  std::span<std::byte> bytes_;
  mutable std::atomic<bool> may_be_poisoned_ = false;
};

}  // namespace pmtree::detail
