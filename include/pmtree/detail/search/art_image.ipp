#include "pmtree/detail/search/art_image.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/search/art_bucket.hpp"
#include "pmtree/detail/search/art_checksum.hpp"

namespace pmtree::detail {

void ArtImage::add(std::uint8_t byte, Ref child) noexcept {
  std::size_t at = count++;
  for (; at > 0 && storage[at - 1].byte > byte; --at) storage[at] = storage[at - 1];
  storage[at] = {byte, child};
}

void ArtImage::remove(Ref ref) noexcept {
  if (terminal == ref) terminal = 0;
  const auto* const end =
      std::remove_if(storage.data(), storage.data() + count, [&](const Child& child) { return child.ref == ref; });
  count = static_cast<std::size_t>(end - storage.data());
}

ArtSize ArtImage::size(bool with_checksum) const noexcept {
  if (count > 16) return count <= 48 ? ArtSize::node48 : ArtSize::node256;
  return count <= 4 ? ArtSize::node4 : with_checksum ? ArtSize::long_node16 : ArtSize::node16;
}

Ref ArtImage::write(const Storage& store, Ref block, bool with_checksum) const noexcept {
  auto& node = store.at<ArtNode>(block);
  std::memset(static_cast<void*>(&node), 0, ArtNode::block_bytes(size(with_checksum), 0));
  node.size = size(with_checksum);
  node.prefix_bytes = static_cast<std::uint16_t>(prefix.size());
  append_bytes(const_cast<char*>(node.prefix().data()), prefix);
  node.terminal.store(terminal);
  std::uint64_t slot = 0;
  for (const auto [byte, child] : children()) {
    slot = node.size == ArtSize::node256 ? byte + 1U : slot + 1;
    node.slot(slot).store(child);
    if (node.size == ArtSize::node48)
      node.index_word(byte).store(node.index_word(byte).load() | slot << (byte % 8 * 8));
    if (node.is_sorted()) node.bytes[node.count++] = byte;
  }
  if (with_checksum) give_checksum(node, block);
  return node.tag(block);
}

bool has_sound_shape(const ArtNode& node, Ref tagged, std::size_t bytes) noexcept {
  if (is_bucket(tagged)) {
    return node.tag(untagged(tagged)) == tagged && bytes >= bucket_bytes(tagged) &&
           ArtBucket(node, tagged).is_sound(node.count);
  }
  const auto size = static_cast<std::size_t>(node.size);
  if (size >= ArtNode::kCapacity.size() || node.tag(untagged(tagged)) != tagged ||
      bytes < ArtNode::block_bytes(node.size, node.prefix_bytes)) {
    return false;
  }
  if (node.size == ArtSize::node48) {
    for (unsigned byte = 0; byte < 256; ++byte) {
      if (ArtNode::slot_in(node.index_word(byte).load(), byte) > 48) return false;
    }
  } else if (node.is_sorted()) {
    const unsigned count = node.count;
    if (count > std::min(ArtNode::kCapacity[size], 16U)) return false;
    const std::span used(node.bytes.data(), count);
    return std::adjacent_find(used.begin(), used.end(), std::greater_equal()) == used.end();
  }
  return true;
}

bool is_sound_art_node(const Storage& storage, Ref tagged) noexcept {
  const std::size_t bytes = storage.block_bytes(untagged(tagged), Layer::search);
  return bytes != 0 && has_sound_shape(storage.at<ArtNode>(untagged(tagged)), tagged, bytes);
}

}  // namespace pmtree::detail
