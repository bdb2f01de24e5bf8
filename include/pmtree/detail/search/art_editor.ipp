#include "pmtree/detail/search/art_editor.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

/// A node shrinks only when it is well inside the next size down, so that one anchor cannot make it flap.
constexpr std::array<std::size_t, 5> kShrinkAt = {0, 3, 12, 36, 3};

/// About so many, in a tree that is large enough.
constexpr std::size_t kLeastSubtrees = 64;

/// Thrown by `build` alone. Any other failure may come half-way through a change, and must end the whole update.
struct NoRoomForNode : std::exception {};

std::uint8_t first_byte(std::string_view bytes) { return static_cast<std::uint8_t>(bytes.front()); }

}  // namespace

ArtNode& ArtEditor::node_at(Ref tagged) const {
  // Even a node that is trusted may have been reached through a pointer that is merely well formed.
  if (!update_.is_new(untagged(tagged)) && !is_sound_art_node(storage_, tagged)) {
    storage_.fail_at(untagged(tagged), "a search node is damaged");
  }
  return trusted_art_node(storage_, tagged);
}

auto ArtEditor::subtree_for(std::string_view anchor) const -> std::optional<Subtree> {
  Subtree subtree = {root_, 0};
  for (std::size_t ways = 1; ways < kLeastSubtrees;) {
    const Ref here = get(subtree.link);
    if (!is_inner(here) || is_bucket(here)) break;
    ArtNode& node = node_at(here);
    if (node.checksum() != nullptr && node.checksum()->load() != 0)
      break;  // A change to any child would set that word.
    const std::string_view rest = anchor.substr(subtree.depth);
    if (rest.size() <= node.prefix_bytes || !rest.starts_with(node.prefix())) return std::nullopt;
    const unsigned slot = node.slot_for(here, first_byte(rest.substr(node.prefix_bytes)), loader());
    if (slot == 0) return std::nullopt;
    ways *= node.is_sorted() ? node.count : ArtNode::kCapacity[static_cast<std::size_t>(node.size)] / 2;
    subtree = {{untagged(here), node.slot(slot)}, subtree.depth + node.prefix_bytes + 1};
  }
  return subtree;
}

bool ArtEditor::is_branched() const {
  const Ref top = get(root_);
  return is_inner(top) && (is_bucket(top) ? bucket_of(top).count : image_of(top).entries()) > 1;
}

template <class Image>
Ref ArtEditor::write(const Image& image) {
  const bool with_checksum = storage_.writes_in_bulk();
  Ref block = 0;
  try {
    block = update_.allocate(Layer::search, image.block_bytes(with_checksum)).ref;
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    throw NoRoomForNode();
  }
  built_[built_count_++] = block;
  return image.write(storage_, block, with_checksum);
}

Ref ArtEditor::build(const ArtImage& image) {
  return image.count == 0 && image.prefix.empty() ? image.terminal : write(image);
}

Ref ArtEditor::build(const BucketImage& image) {
  return image.count == 1 && image.storage[0].suffix().empty() ? image.storage[0].leaf() : write(image);
}

Ref ArtEditor::build(std::string_view rest, Ref leaf) {
  if (!suits_bucket(rest)) return build(ArtImage(rest, leaf));
  BucketImage bucket;
  bucket.add({rest, leaf});
  return build(bucket);
}

void ArtEditor::replace(Link link, Ref replacement) {
  update_.free(untagged(get(link)), Layer::search);
  set(link, replacement);
}

/// `change` builds all that it needs before it sets or frees anything.
template <class F>
bool ArtEditor::if_space_allows(const F& change) {
  built_count_ = 0;
  try {
    change();
    return true;
  } catch (const NoRoomForNode&) {
    for (std::size_t at = 0; at < built_count_; ++at) update_.free(built_[at], Layer::search);
    return false;
  }
}

bool ArtEditor::insert(std::string_view anchor, Ref leaf, Buckets buckets) {
  buckets_ = buckets;
  return if_space_allows([&] { insert_or_throw(anchor, leaf); });
}

void ArtEditor::insert_or_throw(std::string_view anchor, Ref leaf) {
  Link link = root_;
  for (Ref here = get(link); is_inner(here); here = get(link)) {
    if (is_bucket(here)) {
      if (insert_in_bucket(link, anchor, leaf)) return;
      burst(link);
      continue;
    }
    ArtNode& node = node_at(here);
    if (!anchor.starts_with(node.prefix())) return split_prefix(link, anchor, leaf);
    anchor.remove_prefix(node.prefix_bytes);
    if (anchor.empty()) return set({untagged(here), node.terminal}, leaf);
    const std::uint8_t byte = first_byte(anchor);
    anchor.remove_prefix(1);
    const unsigned slot = node.slot_for(here, byte, loader());
    if (slot == 0) return add_child(link, byte, build(anchor, leaf));
    link = {untagged(here), node.slot(slot)};
  }
  if (get(link) == 0 || anchor.empty()) return set(link, build(anchor, leaf));
  // A shorter anchor ends here.
  if (suits_bucket(anchor)) {
    BucketImage both;
    both.add({"", get(link)});
    both.add({anchor, leaf});
    return set(link, build(both));
  }
  ArtImage both("", get(link));
  both.add(first_byte(anchor), build(anchor.substr(1), leaf));
  set(link, build(both));
}

bool ArtEditor::insert_in_bucket(Link link, std::string_view rest, Ref leaf) {
  const Ref here = get(link);
  const ArtBucket bucket(node_at(here), here);
  if (Word* const word = bucket.find(rest)) {
    set({untagged(here), *word}, BucketEntry(rest, leaf).bits());
    return true;
  }
  BucketImage grown(bucket, loader());
  if (rest.size() > BucketEntry::kMostBytes || grown.count == ArtBucket::kMostEntries) return false;
  grown.add({rest, leaf});
  // A bulk merge adds many anchors to a bucket that nobody can reach yet, and a copy for each would fill pages.
  const bool with_checksum = storage_.writes_in_bulk();
  if (update_.is_new(untagged(here)) && grown.block_bytes(with_checksum) == bucket_bytes(here)) {
    static_cast<void>(grown.write(storage_, untagged(here), with_checksum));
  } else {
    replace(link, build(grown));
  }
  return true;
}

void ArtEditor::burst(Link link) {
  const BucketImage bucket = bucket_of(get(link));
  if (bucket.count == 0) storage_.fail_at(untagged(get(link)), "a search node is empty");
  const std::string first = bucket.entries().front().suffix();
  const std::size_t shared = common_prefix(first, bucket.entries().back().suffix());
  ArtImage node(std::string_view(first).substr(0, shared));
  std::span<const BucketEntry> rest = bucket.entries();
  if (first.size() == shared) {
    node.terminal = rest.front().leaf();
    rest = rest.subspan(1);
  }
  while (!rest.empty()) {
    const char byte = rest.front().suffix()[shared];
    BucketImage child;
    for (; !rest.empty() && rest.front().suffix()[shared] == byte; rest = rest.subspan(1)) {
      child.add({rest.front().suffix().substr(shared + 1), rest.front().leaf()});
    }
    node.add(static_cast<std::uint8_t>(byte), build(child));
  }
  replace(link, build(node));
  built_count_ = 0;  // They stay, whatever becomes of the insert.
}

void ArtEditor::split_prefix(Link link, std::string_view rest, Ref leaf) {
  ArtImage lower = image_of(get(link));
  const std::size_t shared = common_prefix(lower.prefix, rest);
  ArtImage upper(rest.substr(0, shared));
  const std::uint8_t parting = first_byte(lower.prefix.substr(shared));
  lower.prefix.remove_prefix(shared + 1);
  upper.add(parting, build(lower));
  if (shared == rest.size()) {
    upper.terminal = leaf;
  } else {
    upper.add(first_byte(rest.substr(shared)), build(rest.substr(shared + 1), leaf));
  }
  replace(link, build(upper));
}

void ArtEditor::add_child(Link link, std::uint8_t byte, Ref child) {
  const Ref here = get(link);
  const auto& node = storage_.at<ArtNode>(untagged(here));
  if (node.size == ArtSize::node48) {
    std::uint64_t slot = 1;
    for (unsigned other = 0; other < 256; ++other)
      slot = std::max<std::uint64_t>(slot, node.slot_for(here, static_cast<std::uint8_t>(other), loader()) + 1);
    if (slot <= 48) {
      Link(untagged(here), node.slot(slot)).fill_slot(update_, child);
      const Link index = {untagged(here), node.index_word(byte)};
      return set(index, get(index) | slot << (byte % 8 * 8));
    }
  }
  ArtImage grown = image_of(here);
  grown.add(byte, child);
  replace(link, build(grown));
}

void ArtEditor::remove(std::string_view anchor, Ref leaf) {
  std::vector<Link> path = {root_};
  for (Ref here = get(root_); is_inner(here) && !is_bucket(here); here = get(path.back())) {
    ArtNode& node = node_at(here);
    if (!anchor.starts_with(node.prefix())) return;
    anchor.remove_prefix(node.prefix_bytes);
    unsigned slot = 0;
    if (!anchor.empty()) {
      slot = node.slot_for(here, first_byte(anchor), loader());
      if (slot == 0) return;
      anchor.remove_prefix(1);
    }
    path.emplace_back(untagged(here), node.slot(slot));
    if (slot == 0) break;
  }
  if (const Ref last = get(path.back()); is_bucket(last)) {
    Word* const word = ArtBucket(node_at(last), last).find(anchor);
    if (word == nullptr || BucketEntry(update_.get(*word)).leaf() != leaf || remove_from_bucket(path.back(), *word))
      return;
    update_.free(untagged(last), Layer::search);
  } else if (!anchor.empty() || last != leaf) {
    return;
  }

  // Nodes that held nothing else go with it, and are left as they are for the readers inside them.
  for (; path.size() > 1; path.pop_back()) {
    const Link holder = path[path.size() - 2];
    ArtImage rest = image_of(get(holder));
    rest.remove(get(path.back()));
    if (rest.entries() != 0) {
      if (shrink(holder, rest)) return;
      break;
    }
    update_.free(untagged(get(holder)), Layer::search);
  }
  set(path.back(), 0);
}

bool ArtEditor::remove_from_bucket(Link link, Word& word) {
  const Ref here = get(link);
  const BucketEntry entry(update_.get(word));
  BucketImage rest = bucket_of(here);
  rest.remove(entry.leaf());
  if (rest.count == 0) return false;
  const bool is_sparse = rest.count == 1 || 4 * rest.count <= ArtBucket(node_at(here), here).words().size();
  if (!is_sparse || !if_space_allows([&] { replace(link, build(rest)); })) {
    set({untagged(here), word}, BucketEntry(entry.suffix(), 0).bits());
  }
  return true;
}

/// Replaces the node at `link` by `image`, if a smaller node or none will do.
bool ArtEditor::shrink(Link link, const ArtImage& image) {
  const auto size = static_cast<std::size_t>(storage_.at<ArtNode>(untagged(get(link))).size);
  if (image.count == 1 && image.terminal == 0 && !is_bucket(image.children().front().ref)) {
    return if_space_allows([&] {
      const auto [byte, only] = image.children().front();
      ArtImage joined = is_inner(only) ? image_of(only) : ArtImage("", only);
      const std::string prefix = std::string(image.prefix) + static_cast<char>(byte) + std::string(joined.prefix);
      joined.prefix = prefix;
      replace(link, build(joined));
      if (is_inner(only)) update_.free(untagged(only), Layer::search);
    });
  }
  return image.count <= kShrinkAt[size] && if_space_allows([&] { replace(link, build(image)); });
}

}  // namespace pmtree::detail
