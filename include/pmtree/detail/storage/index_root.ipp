#include "pmtree/detail/storage/index_root.hpp"

#include <cstring>
#include <utility>

#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/verifier.hpp"

namespace pmtree::detail {
namespace {

/// The name, the kind, the key type and the value type follow.
struct InfoHeader {
  std::uint64_t checksum;  // Of the rest, with those four.
  Ref root;
  std::uint64_t birth;
  std::uint32_t key_bytes;
  std::uint32_t value_bytes;
  std::array<std::uint16_t, 4> text_bytes;
};
static_assert(sizeof(InfoHeader) == 40);

template <class Info>
auto texts_of(Info& info) noexcept {
  return std::array{&info.name, &info.schema.kind, &info.schema.key_type, &info.schema.value_type};
}

std::uint64_t info_checksum(std::string_view whole) noexcept {
  whole.remove_prefix(sizeof(InfoHeader::checksum));
  return hash_bytes(whole.data(), whole.size());
}

constexpr std::uint64_t guard_of(Ref word, std::uint64_t value) noexcept { return word_hash(word, value) | 1; }

}  // namespace

std::string IndexInfo::encode() const {
  InfoHeader header = {0, root, birth, schema.key_bytes, schema.value_bytes, {}};
  std::string bytes(sizeof header, '\0');
  for (std::size_t at = 0; const std::string* const text : texts_of(*this)) {
    header.text_bytes[at++] = static_cast<std::uint16_t>(text->size());
    bytes += *text;
  }
  std::memcpy(bytes.data(), &header, sizeof header);
  header.checksum = info_checksum(bytes);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

std::optional<IndexInfo> IndexInfo::decode(std::string_view bytes) {
  InfoHeader header = {};
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  IndexInfo info = {{}, {{}, {}, {}, header.key_bytes, header.value_bytes}, header.root, header.birth};
  std::size_t end = sizeof header;
  for (std::size_t at = 0; std::string* const text : texts_of(info)) {
    const std::size_t size = header.text_bytes[at++];
    if (size > bytes.size() - end) return std::nullopt;
    *text = bytes.substr(end, size);
    end += size;
  }
  if (header.checksum != info_checksum(bytes.substr(0, end))) return std::nullopt;
  return info;
}

void set_root_word(AtomicUpdate& update, Ref word, std::uint64_t value) {
  const Ref root = word - word % sizeof(IndexRoot);
  const Storage& storage = update.storage();
  update.set(root, storage.at<Word>(word), value);
  update.set(root, storage.at<Word>(word + offsetof(IndexRoot, guards)), guard_of(word, value));
}

void clear_root_words(AtomicUpdate& update, Ref root) {
  for (const Ref word : {root, root + sizeof(Word)}) set_root_word(update, word, 0);
}

Checksum root_checksum(const Storage& storage, Ref root, bool is_index) noexcept {
  Checksum result = Checksum::right;
  for (Ref word = is_index ? root : root + sizeof(Word); word <= root + sizeof(Word); word += sizeof(Word)) {
    const std::uint64_t guard = storage.at<Word>(word + offsetof(IndexRoot, guards)).load();
    if (guard == 0) result = Checksum::absent;
    if (guard != 0 && guard != guard_of(word, storage.at<Word>(word).load())) return Checksum::wrong;
  }
  return result;
}

void verify_root(const Storage& storage, Ref root, bool is_index) {
  constexpr std::string_view kCause = "the root of an index is damaged";
  VerifiedBlocks& verified = storage.verified();
  if (verified.has(root)) return;
  const std::lock_guard guard(verified.mutex_for(root));
  if (verified.has(root)) return;
  require_intact(storage, root, root_checksum(storage, root, is_index), kCause);
  const Version lock = storage.at<VersionLock>(root).peek();
  if (!is_index && lock != Version() && !is_plausible(storage, lock)) storage.fail_at(root, kCause);
  verified.add(root);
}

bool is_live_root(const Storage& storage, Ref root) noexcept {
  return (root == kBuiltInRoot || storage.block_bytes(root, Layer::catalogue) != 0) &&
         !storage.at<IndexRoot>(root).dropped();
}

IndexInfo read_index_info(const Storage& storage, Ref root) {
  if (root == kCatalogueRoot) return {{}, catalogue_schema(), root};
  if (root == kBuiltInRoot && !storage.built_in_schema().is_none()) return {{}, storage.built_in_schema(), root};
  if (const std::size_t bytes = storage.block_bytes(root, Layer::catalogue); bytes > sizeof(IndexRoot)) {
    std::optional<IndexInfo> info =
        IndexInfo::decode({&storage.at<char>(root + sizeof(IndexRoot)), bytes - sizeof(IndexRoot)});
    if (info && info->root == root) return std::move(*info);
  }
  storage.fail_at(root, "the root of an index is damaged");
}

}  // namespace pmtree::detail
