#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {

/// Fills blocks that nobody can reach yet. On a disk it gathers neighbours, and writes each run by a system
/// call: through the mapping every page would cost a fault, and a read if it is not cached.
class BlockWriter {
 public:
  /// The kernel caches each write as one folio, and a later store through the mapping dirties all of that. So blocks
  /// that are changed in place are written in shorter runs.
  static constexpr std::size_t kNodeRunBytes = std::size_t{32} << 10;
  static constexpr std::size_t kValueRunBytes = std::size_t{1} << 20;

  /// Whether a sync is about to follow, so that the device had better start at once.
  enum class Sync : std::uint8_t { later, soon };

  BlockWriter(Storage& storage, std::size_t run_bytes, Sync sync = Sync::later) noexcept
      : storage_(storage), run_bytes_(run_bytes), sync_(sync) {}

  /// Writes the parts and then the value from `ref` on. Up to `room` bytes there may be overwritten. The value must
  /// last until `finish`.
  void write(Ref ref, std::size_t room, std::initializer_list<std::string_view> parts, std::string_view value = {});
  /// The same through the mapping, for a block that shares its page with many others which are written one by one.
  void write_in_place(Ref ref, std::initializer_list<std::string_view> parts, std::string_view value = {}) noexcept;
  /// Only after this can all of it be read through the mapping.
  void finish();

 private:
  /// A value of a page or more, which the kernel takes from where it is.
  struct Uncopied {
    std::size_t after;  ///< So many bytes of `copied_`.
    std::string_view value;
  };

  void pad_to(Ref ref);
  void write_run();

  Storage& storage_;
  const std::size_t run_bytes_;
  const Sync sync_;
  Ref first_ = 0;   // Of the run in hand.
  Ref filled_ = 0;  // How far it has bytes.
  Ref end_ = 0;     // Of its last block's room.
  std::string copied_;
  std::vector<Uncopied> uncopied_;
  std::vector<iovec> parts_;
  std::optional<FileSizeLimit> limit_;
  std::size_t unsynced_bytes_ = 0;  // Since the last request for a sync.
};

}  // namespace pmtree::detail
