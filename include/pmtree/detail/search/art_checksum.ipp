#include "pmtree/detail/search/art_checksum.hpp"

#include <algorithm>

#include "pmtree/detail/search/art_bucket.hpp"
#include "pmtree/detail/search/art_image.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/verifier.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

std::uint64_t share_of(Ref place, std::uint64_t value) noexcept { return value != 0 ? word_hash(place, value) : 0; }

std::uint64_t expected_of_bucket(const ArtNode& node, Ref tagged) noexcept {
  Ref place = untagged(tagged);
  std::uint64_t checksum = hash_bytes(&node, sizeof(Word), place);
  place += ArtBucket::kFirst * sizeof(Word);
  for (const Word& word : ArtBucket(node, tagged).words()) {
    if (word.load() != UINT64_MAX) checksum ^= share_of(place, word.load());
    place += sizeof(Word);
  }
  return checksum;
}

std::uint64_t expected_checksum(const ArtNode& node, Ref block) noexcept {
  if (node.size == ArtSize::bucket) return expected_of_bucket(node, node.tag(block));
  const std::size_t shape_bytes = offsetof(ArtNode, terminal) - (node.size == ArtSize::long_node16 ? 0 : sizeof(Word));
  const std::string_view prefix = node.prefix();
  std::uint64_t checksum = hash_bytes(prefix.data(), prefix.size(), hash_bytes(&node, shape_bytes, block));
  const auto add_slots = [&](unsigned first, unsigned last) {
    for (unsigned slot = first; slot <= last; ++slot) {
      checksum ^= share_of(block + offsetof(ArtNode, terminal) + slot * sizeof(Word), node.slot(slot).load());
    }
  };
  unsigned last = node.is_sorted() ? node.count : 256;
  if (node.size == ArtSize::node48) {
    add_slots(49, 80);  // Its index.
    last = 0;
    for (unsigned byte = 0; byte < 256; ++byte) {
      last = std::max(last, ArtNode::slot_in(node.index_word(byte).load(), byte));
    }
  }
  add_slots(0, last);
  return checksum;
}

bool leads_to_nodes(const Storage& storage, Ref tagged) noexcept {
  if (!is_sound_art_node(storage, tagged)) return false;
  const auto& node = storage.at<ArtNode>(untagged(tagged));
  const auto load = [](const Word& word) { return word.load(); };
  const auto is_data_node = [&](Ref ref) { return storage.block_bytes(ref, Layer::data) != 0; };
  if (is_bucket(tagged)) {
    const BucketImage bucket({node, tagged}, load);
    return std::ranges::all_of(bucket.entries(), is_data_node, &BucketEntry::leaf);
  }
  const ArtImage image(node, tagged, load);
  return (image.terminal == 0 || is_data_node(image.terminal)) &&
         std::ranges::all_of(image.children(), [&](const ArtImage::Child& child) {
           return is_inner(child.ref) ? child.ref != tagged && is_sound_art_node(storage, child.ref)
                                      : is_data_node(child.ref);
         });
}

}  // namespace

void give_checksum(ArtNode& node, Ref block) noexcept { node.checksum()->store(expected_checksum(node, block)); }

Checksum art_checksum(const Storage& storage, Ref tagged) noexcept {
  const Ref block = untagged(tagged);
  const std::size_t room = storage.room_at(block);
  if (room == 0 || !has_sound_shape(storage.at<ArtNode>(block), tagged, room)) return Checksum::wrong;
  const auto& node = storage.at<ArtNode>(block);
  const Word* const stored = node.checksum();
  if (stored == nullptr || stored->load() == 0) return Checksum::absent;
  return stored->load() == expected_checksum(node, block) ? Checksum::right : Checksum::wrong;
}

void verify_art_node(const Storage& storage, Ref tagged) {
  const Ref ref = untagged(tagged);
  if (storage.room_at(ref) != 0) storage.pools()[pool_of(ref)].note_search_node(offset_of(ref));
  verify_node(
      storage, ref, "a search node is damaged", [&](std::size_t) { return art_checksum(storage, tagged); },
      [&] { return leads_to_nodes(storage, tagged); });
}

bool is_trusted_art_node(const Storage& storage, Ref tagged) {
  try {
    trusted_art_node(storage, tagged);
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    return false;
  }
}

Ref ArtLink::get(const AtomicUpdate& update) const noexcept { return update.get(*word_); }

void ArtLink::set(AtomicUpdate& update, std::uint64_t value) const {
  if (is_in_root_) return set_root_word(update, block_, value);
  change_checksum(update, get(update), value);
  update.set(block_, *word_, value);
}

void ArtLink::fill_slot(AtomicUpdate& update, Ref child) const {
  change_checksum(update, 0, child);
  update.set_unreachable(Site::art_slot, block_, *word_, child);
}

void ArtLink::change_checksum(AtomicUpdate& update, std::uint64_t before, std::uint64_t after) const {
  Word* const checksum = update.storage().at<ArtNode>(block_).checksum();
  if (checksum == nullptr || checksum->load() == 0) return;
  const Ref place = update.storage().ref_within(block_, word_);
  update.set(block_, *checksum, update.get(*checksum) ^ share_of(place, before) ^ share_of(place, after));
}

}  // namespace pmtree::detail
