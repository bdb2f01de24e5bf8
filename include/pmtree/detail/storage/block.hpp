// Pools are cut into chunks, and each chunk into blocks of one size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

inline constexpr std::size_t kChunkBytes = std::size_t{128} << 10;  ///< Also the largest block.

/// What a block is for. A chunk serves one layer at a time.
enum class Layer : std::uint8_t { data = 1, search, overflow, log, catalogue };

/// A chunk's layer and block size, as stored.
struct ChunkKind {
  Layer layer;
  std::uint32_t block_bytes;

  [[nodiscard]] static constexpr ChunkKind from_bits(std::uint64_t bits) noexcept {
    return {static_cast<Layer>(bits >> 32), static_cast<std::uint32_t>(bits)};
  }
  [[nodiscard]] constexpr std::uint64_t bits() const noexcept {
    return std::uint64_t{static_cast<std::uint8_t>(layer)} << 32 | block_bytes;
  }
  [[nodiscard]] constexpr bool sound() const noexcept {
    return layer >= Layer::data && layer <= Layer::catalogue && block_bytes != 0 && block_bytes % kLineBytes == 0 &&
           block_bytes <= kChunkBytes;
  }
  [[nodiscard]] constexpr std::uint32_t blocks() const noexcept { return kChunkBytes / block_bytes; }
};

struct Block {
  Ref ref;
  ChunkKind kind;
};

/// Blocks that an atomic update has freed, and that readers may still be looking at.
struct RetiredBlocks {
  static constexpr Ref kContinues = 1;  ///< On a block: it holds more of the same value as the one before it.

  std::uint64_t stamp = 0;  ///< The epoch in which they were unlinked.
  std::vector<Ref> blocks;
};

}  // namespace pmtree::detail
