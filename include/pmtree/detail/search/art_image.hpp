#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "pmtree/detail/search/art_node.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

/// What an ART node holds, apart from how it is laid out.
struct ArtImage {
  struct Child {
    std::uint8_t byte;
    Ref ref;
  };

  explicit ArtImage(std::string_view own_prefix, Ref own_terminal = 0) noexcept
      : prefix(own_prefix), terminal(own_terminal) {}

  /// The node must be sound, and no bucket. `load` reads a Word.
  template <class Load>
  ArtImage(const ArtNode& node, Ref tagged, const Load& load) noexcept : ArtImage(node.prefix(), load(node.terminal)) {
    const bool sorted = (tagged & ArtTag::kKind) == ArtTag::kSorted;
    for (unsigned at = 0; at < (sorted ? std::min<unsigned>(node.count, 16) : 256U); ++at) {
      const auto byte = sorted ? node.bytes[at] : static_cast<std::uint8_t>(at);
      const unsigned slot = sorted ? at + 1 : node.slot_for(tagged, byte, load);
      if (const Ref child = slot != 0 ? load(node.slot(slot)) : 0) storage[count++] = {byte, child};
    }
  }

  [[nodiscard]] std::span<const Child> children() const noexcept { return {storage.data(), count}; }
  [[nodiscard]] std::size_t entries() const noexcept { return count + (terminal != 0 ? 1 : 0); }

  void add(std::uint8_t byte, Ref child) noexcept;
  /// Takes out the child or terminal that is `ref`.
  void remove(Ref ref) noexcept;

  /// The smallest node that holds it.
  [[nodiscard]] ArtSize size(bool with_checksum) const noexcept;
  [[nodiscard]] std::size_t block_bytes(bool with_checksum) const noexcept {
    return ArtNode::block_bytes(size(with_checksum), prefix.size());
  }
  /// Lays it out in a new block of that size, and returns the word that leads to it.
  [[nodiscard]] Ref write(const Storage& store, Ref block, bool with_checksum) const noexcept;

  std::string_view prefix;
  Ref terminal;
  std::size_t count = 0;
  std::array<Child, 256> storage;
};

/// Whether the node agrees with its tag, and can be read within so many bytes.
[[nodiscard]] bool has_sound_shape(const ArtNode& node, Ref tagged, std::size_t bytes) noexcept;
/// Whether `tagged` leads to an allocated node of a sound shape.
[[nodiscard]] bool is_sound_art_node(const Storage& storage, Ref tagged) noexcept;

}  // namespace pmtree::detail
