#include "pmtree/detail/search/art_relocation.hpp"

#include <cstring>
#include <vector>

#include "pmtree/detail/search/art_image.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {

std::optional<std::string> relocate_art(AtomicUpdate& update, Ref root_word, std::string_view from,
                                        std::size_t most_nodes) {
  struct Link {
    Ref block;
    Word* word;
    std::size_t depth;  // Of the path to it, whose last byte this is:
    char byte;
  };
  const Storage& storage = update.storage();
  const auto load = [](const Word& word) { return word.load(); };
  std::string path;
  for (std::vector<Link> stack = {{root_word, &storage.at<Word>(root_word), 0, 0}}; !stack.empty();) {
    const Link link = stack.back();
    stack.pop_back();
    path.resize(link.depth);
    if (!path.empty()) path.back() = link.byte;
    Ref tagged = link.word->load();
    if (!is_inner(tagged) || (path < from && !from.starts_with(path))) continue;
    if (!is_sound_art_node(storage, tagged)) storage.fail_at(untagged(tagged), "a search node is damaged");
    auto* node = &storage.at<ArtNode>(untagged(tagged));
    if (path >= from && most_nodes-- == 0) return path;
    if (path >= from && storage.heap().is_vacating(untagged(tagged))) {
      const std::size_t bytes = ArtNode::block_bytes(node->size, node->prefix_bytes);
      const Ref copy = update.allocate(Layer::search, bytes).ref;
      std::memcpy(&storage.at<char>(copy), static_cast<const void*>(node), bytes);
      update.free(untagged(tagged), Layer::search);
      node = &storage.at<ArtNode>(copy);
      tagged = node->tag(copy);
      update.set(link.block, *link.word, tagged);
    }
    path += node->prefix();
    for (unsigned byte = 256; byte-- > 0;) {
      const unsigned slot = node->slot_for(tagged, static_cast<std::uint8_t>(byte), load);
      if (slot != 0) stack.push_back({untagged(tagged), &node->slot(slot), path.size() + 1, static_cast<char>(byte)});
    }
  }
  return std::nullopt;
}

}  // namespace pmtree::detail
