// How a block comes to be trusted. The first of these that applies decides:
//  1. Its own checksum, which the file modes write. That costs no read beyond the block, and holds after a crash.
//  2. If the store has only ever been written in those modes, a block without one is damaged.
//  3. Its chunk's seal, if that holds. The whole chunk is hashed, once.
//  4. Whether it is well formed, which is all that is left to ask after a crash in the other modes.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <string_view>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/guarded_word.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

class Pool;

/// Throws `corrupt` unless the checksum, or for lack of one the seal, allows that the block at `ref` is sound. Returns
/// whether it is certain.
bool require_intact(const Storage& storage, Ref ref, Checksum checksum, std::string_view cause);

/// Comes to trust the node at `ref`, or throws `corrupt`. `checksum(room)` may read so many bytes, of which the first
/// line is certain. Safe for any value of `ref`.
void verify_node(const Storage& storage, Ref ref, std::string_view cause, FunctionRef<Checksum(std::size_t)> checksum,
                 FunctionRef<bool()> is_well_formed);

/// Whether a lock that this run has yet to take could be in this state.
[[nodiscard]] bool is_plausible(const Storage& storage, Version version) noexcept;

/// Goes through the chunks a step at a time, until all nodes are trusted and lookups can stop asking.
class Sweep {
 public:
  Sweep(const Storage& storage, Storage::VerifyNode verify) noexcept : storage_(storage), verify_(verify) {}

  /// The caller is pinned. It causes no read of a disk: at a node that is not cached it waits for others to use that.
  void step() noexcept;
  /// Verifies the nodes of a chunk that has no seal, and returns whether all are sound.
  [[nodiscard]] bool verify_nodes(const Pool& pool, std::size_t chunk) const;

 private:
  void advance();
  [[nodiscard]] bool are_marked(const Pool& pool, std::size_t chunk) const noexcept;
  /// Whether the page cache holds each of the chunk's nodes that is not trusted yet.
  [[nodiscard]] bool are_cached(const Pool& pool, std::size_t chunk) const noexcept;

  const Storage& storage_;
  const Storage::VerifyNode verify_;
  std::mutex stepping_;
  std::size_t pool_ = 0;
  std::size_t chunk_ = 0;
  bool met_damage_ = false;
};

}  // namespace pmtree::detail
