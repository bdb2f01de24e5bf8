#include "pmtree/detail/search/art_free.hpp"

#include <unordered_set>
#include <vector>

#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/search/art_image.hpp"

namespace pmtree::detail {

void free_art(StepwiseFree& steps, Ref root_word) {
  struct Link {
    ArtLink word;
    bool entered = false;  // What it leads to has had its children stacked.
  };
  const Storage& storage = steps.storage();
  const auto load = [&](const Word& word) { return steps.get(word); };
  std::unordered_set<Ref> path;
  for (std::vector<Link> stack = {{ArtLink::in_root(storage, root_word)}}; !stack.empty();) {
    const Link link = stack.back();
    const Ref child = link.word.get(steps.update());
    if (link.entered || !is_inner(child)) {
      if (link.entered) steps.free(untagged(child), Layer::search);
      if (child != 0) link.word.set(steps.update(), 0);
      steps.end_step();
      path.erase(child);
      stack.pop_back();
      continue;
    }
    if (!is_sound_art_node(storage, child) || !path.insert(child).second) {
      storage.fail_at(untagged(child), "a search node is damaged");
    }
    stack.back().entered = true;
    auto& node = trusted_art_node(storage, child);
    for (unsigned byte = 0; byte < 256 && !is_bucket(child); ++byte) {
      const unsigned slot = node.slot_for(child, static_cast<std::uint8_t>(byte), load);
      if (slot != 0 && is_inner(load(node.slot(slot)))) stack.push_back({{untagged(child), node.slot(slot)}});
    }
  }
}

}  // namespace pmtree::detail
