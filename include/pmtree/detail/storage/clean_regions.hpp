// Which seals still hold after a crash, so that the next close need not hash the whole store.
//
// A pool is divided into at most 64 regions, and the root has a bit for each. An open of a closed store sets them all.
// A region's bit is durably cleared before anything in it changes, so a set bit is always true.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "pmtree/detail/storage/format.hpp"

namespace pmtree::detail {

class FileSync;
class Persistence;
class PoolSet;

class CleanRegions {
 public:
  /// `step_bytes` of regions are cleared at once, since that takes a sync. A pool of no more is never called clean.
  CleanRegions(PoolSet& pools, const Persistence& persistence, FileSync& files, std::uint64_t step_bytes) noexcept
      : pools_(pools), persistence_(persistence), files_(files), step_bytes_(step_bytes) {}

  /// For a store that was closed. Its state must durably say that it is open, since this breaks the root's seal.
  void set_all() noexcept;
  /// For one that was not: tells the pools which of their chunks may have changed.
  void recover();

  /// Before the first change to the chunks around these places. It takes one sync at most.
  void clear(std::span<const Ref> chunks);

 private:
  /// The bits to clear in its pool's word.
  [[nodiscard]] std::uint64_t bits_for(Ref chunk) const noexcept;
  void persist(std::size_t first_pool, std::size_t pools);

  PoolSet& pools_;
  const Persistence& persistence_;
  FileSync& files_;
  const std::uint64_t step_bytes_;
  std::mutex clearing_;
  std::array<std::atomic<std::uint64_t>, kPoolsWithRegions> maybe_set_ = {};  // On the media.
};

}  // namespace pmtree::detail
