#include "pmtree/detail/search/art_relocation.hpp"

#include <vector>

#include "pmtree/detail/search/art_bucket.hpp"
#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/search/art_image.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {

std::optional<std::string> relocate_art(AtomicUpdate& update, Ref root_word, std::string_view from,
                                        std::size_t most_nodes) {
  struct Link {
    ArtLink word;
    std::size_t depth;  // Of the path to it, whose last byte this is:
    char byte;
  };
  const Storage& storage = update.storage();
  const auto load = [](const Word& word) { return word.load(); };
  std::string path;
  for (std::vector<Link> stack = {{ArtLink::in_root(storage, root_word), 0, 0}}; !stack.empty();) {
    const Link link = stack.back();
    stack.pop_back();
    path.resize(link.depth);
    if (!path.empty()) path.back() = link.byte;
    Ref tagged = link.word.get(update);
    if (!is_inner(tagged) || (path < from && !from.starts_with(path))) continue;
    if (!is_sound_art_node(storage, tagged)) storage.fail_at(untagged(tagged), "a search node is damaged");
    auto* node = &trusted_art_node(storage, tagged);
    if (path >= from && most_nodes-- == 0) return path;
    const auto move = [&](const auto& image) {
      const bool with_checksum = storage.writes_in_bulk();
      const Ref copy = update.allocate(Layer::search, image.block_bytes(with_checksum)).ref;
      update.free(untagged(tagged), Layer::search);
      tagged = image.write(storage, copy, with_checksum);
      node = &storage.at<ArtNode>(copy);
      link.word.set(update, tagged);
    };
    if (path >= from && storage.heap().is_vacating(untagged(tagged))) {
      is_bucket(tagged) ? move(BucketImage({*node, tagged}, load)) : move(ArtImage(*node, tagged, load));
    }
    if (is_bucket(tagged)) continue;
    path += node->prefix();
    for (unsigned byte = 256; byte-- > 0;) {
      const unsigned slot = node->slot_for(tagged, static_cast<std::uint8_t>(byte), load);
      if (slot != 0) stack.push_back({{untagged(tagged), node->slot(slot)}, path.size() + 1, static_cast<char>(byte)});
    }
  }
  return std::nullopt;
}

}  // namespace pmtree::detail
