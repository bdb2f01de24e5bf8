#include "pmtree/detail/search/art_audit.hpp"

#include <string>
#include <vector>

#include "pmtree/detail/search/art_bucket.hpp"
#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/search/art_image.hpp"

namespace pmtree::detail {

void audit_art(Audit& audit, const Storage& storage, Ref root_word,
               const std::function<void(Ref, std::string_view, Ref)>& visit) {
  struct Pending {
    Ref holder;
    Ref child;
    std::size_t depth;  // Of the path to the holder's children.
    std::optional<char> byte;
  };
  std::vector<Pending> stack = {{root_word, storage.at<Word>(root_word).load(), 0, std::nullopt}};
  std::string path;
  while (!stack.empty()) {
    const Pending next = stack.back();
    stack.pop_back();
    path.resize(next.depth);
    if (next.byte) path += *next.byte;
    if (!is_inner(next.child)) {
      visit(next.holder, path, next.child);
      continue;
    }
    const Ref block = untagged(next.child);
    if (audit.claim(next.holder, block, Layer::search, sizeof(ArtNode)) == 0) continue;
    if (!is_sound_art_node(storage, next.child)) {
      audit.problem(block, "a search node is damaged");
      continue;
    }
    audit.judge(block, art_checksum(storage, next.child), "a search node is damaged");
    const auto load = [](const Word& word) { return word.load(); };
    if (is_bucket(next.child)) {
      const BucketImage bucket({storage.at<ArtNode>(block), next.child}, load);
      if (bucket.count == 0) audit.problem(block, "a search node is empty");
      for (const BucketEntry entry : bucket.entries()) visit(block, path + entry.suffix(), entry.leaf());
      continue;
    }
    const ArtImage image(storage.at<ArtNode>(block), next.child, load);
    if (image.entries() == 0) audit.problem(block, "a search node is empty");
    path += image.prefix;
    if (image.terminal != 0) visit(block, path, image.terminal);
    for (std::size_t at = image.count; at-- > 0;) {
      stack.push_back({block, image.storage[at].ref, path.size(), static_cast<char>(image.storage[at].byte)});
    }
  }
}

}  // namespace pmtree::detail
