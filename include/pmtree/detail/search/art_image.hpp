#pragma once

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

  /// The node must be sound. `load` reads a Word.
  template <class Load>
  ArtImage(const ArtNode& node, Ref tagged, const Load& load) noexcept : ArtImage(node.prefix(), load(node.terminal)) {
    const bool sorted = (tagged & ArtTag::kKind) == ArtTag::kSorted;
    for (unsigned at = 0; at < (sorted ? node.count : 256U); ++at) {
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
  [[nodiscard]] ArtSize size() const noexcept;
  /// Lays it out in `ArtNode::block_bytes(size(), prefix.size())` bytes.
  void write(ArtNode& node) const noexcept;

  std::string_view prefix;
  Ref terminal;
  std::size_t count = 0;
  std::array<Child, 256> storage;
};

/// Whether `tagged` leads to an allocated node that agrees with its tag and that can be read within its block.
[[nodiscard]] bool is_sound_art_node(const Storage& storage, Ref tagged) noexcept;

}  // namespace pmtree::detail
