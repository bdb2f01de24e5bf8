// Building a pool's file. The slow part needs no pool number, so each NUMA node can do it for itself.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>

#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/storage/schema.hpp"
#include "pmtree/detail/system/environment.hpp"
#include "pmtree/detail/system/file.hpp"
#include "pmtree/detail/system/folder.hpp"

namespace pmtree::detail {

/// What a new pool is to be.
struct PoolPlan {
  Place temporary;
  std::optional<Access> access;
  bool is_first;
  unsigned numa_node;
  std::uint64_t file_bytes;
  bool emulates_pmem;  ///< libpmemobj then formats it on a disk too.
};

/// A file that lacks only its header and its name. Unless it is published, it goes with this object.
class BlankPool {
 public:
  /// Throws if it fails, or if `stop` is requested. On tmpfs it leads `clearing`, in which the kernel clears the pages.
  BlankPool(PoolPlan plan, const Environment& environment, SharedLoop& clearing, const std::stop_token& stop);
  BlankPool(const BlankPool&) = delete;
  BlankPool& operator=(const BlankPool&) = delete;
  ~BlankPool() { plan_.temporary.remove(); }

  [[nodiscard]] const Folder& folder() const noexcept { return *plan_.temporary.folder; }
  [[nodiscard]] std::uint64_t bytes() const noexcept { return plan_.file_bytes; }
  [[nodiscard]] const Place& place() const noexcept { return plan_.temporary; }
  [[nodiscard]] bool is_plain() const noexcept { return library_checksum_ == 0; }
  /// Makes it an empty pool.
  void write_header(std::uint64_t store_id, std::size_t number, const Schema& schema);
  /// Moves that to `place`, in its folder, durably. After a failure the name may be there.
  void publish(const Place& place);

 private:
  PoolPlan plan_;
  File file_;
  std::uint64_t library_checksum_ = 0;
};

}  // namespace pmtree::detail
