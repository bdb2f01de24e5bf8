#include "pmtree/detail/search/art_bucket.hpp"

#include <algorithm>
#include <cstring>

#include "pmtree/detail/search/art_checksum.hpp"

namespace pmtree::detail {

/// A step that is as long as the bucket becomes 0, so every size takes the same instructions.
[[gnu::always_inline]] inline std::size_t ArtBucket::position_of(std::string_view rest) const noexcept {
  const std::uint64_t key = BucketEntry(rest, 0).key();
  std::size_t position = 0;
#pragma GCC unroll 6
  for (std::size_t most = 32; most != 0; most /= 2) {
    const std::size_t step = most & (words_.size() - 1);
    position += step & -static_cast<std::size_t>(words_[position + step].load() <= key);
  }
  return position;
}

Ref ArtBucket::floor(std::string_view rest) const noexcept {
  prefetch_all();
  for (std::size_t position = position_of(rest); position >= kFirst; --position) {
    if (const Ref leaf = BucketEntry(words_[position].load()).leaf(); leaf != 0) return leaf;
  }
  return 0;
}

std::size_t ArtBucket::following(std::string_view rest, std::span<Ref> nodes) const noexcept {
  std::size_t count = 0;
  for (const Word& word : words_.subspan(std::max(kFirst, position_of(rest) + 1))) {
    const BucketEntry entry(word.load());
    if (count == nodes.size() || entry.bits() == UINT64_MAX) break;
    if (entry.leaf() != 0) nodes[count++] = entry.leaf();
  }
  return count;
}

Word* ArtBucket::find(std::string_view suffix) const noexcept {
  const std::size_t position = position_of(suffix);
  if (position < kFirst || suffix.size() > BucketEntry::kMostBytes) return nullptr;
  return BucketEntry(words_[position].load()).key() == BucketEntry(suffix, 0).key() ? &words_[position] : nullptr;
}

bool ArtBucket::is_sound(std::size_t count) const noexcept {
  if (count > words().size()) return false;
  std::uint64_t last = 0;
  for (const Word& word : words().first(count)) {
    const BucketEntry entry(word.load());
    // The bytes past its length are zero, and so is the bit that only the padding has.
    const bool is_tidy = entry.bits() >> 40 << 40 << 8 * (entry.bits() >> 38 & 3) == 0 && (entry.bits() & bit(37)) == 0;
    if (!is_tidy || entry.key() <= last) return false;
    last = entry.key();
  }
  return std::ranges::all_of(words().subspan(count), [](const Word& word) { return word.load() == UINT64_MAX; });
}

void BucketImage::add(BucketEntry entry) noexcept {
  std::size_t at = count++;
  for (; at > 0 && storage[at - 1].key() > entry.key(); --at) storage[at] = storage[at - 1];
  storage[at] = entry;
}

void BucketImage::remove(Ref leaf) noexcept {
  const auto* const end =
      std::remove_if(storage.data(), storage.data() + count, [&](BucketEntry entry) { return entry.leaf() == leaf; });
  count = static_cast<std::size_t>(end - storage.data());
}

Ref BucketImage::write(const Storage& store, Ref block, bool with_checksum) const noexcept {
  auto& node = store.at<ArtNode>(block);
  std::memset(static_cast<void*>(&node), 0, ArtBucket::kFirst * sizeof(Word));
  node.size = ArtSize::bucket;
  node.count = static_cast<std::uint8_t>(count);
  const std::span<Word> words = ArtBucket(node, node.tag(block)).words();
  for (std::size_t at = 0; at < words.size(); ++at) words[at].store(at < count ? storage[at].bits() : UINT64_MAX);
  if (with_checksum) give_checksum(node, block);
  return node.tag(block);
}

}  // namespace pmtree::detail
