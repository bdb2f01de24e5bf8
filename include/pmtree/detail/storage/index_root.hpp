// Every tree in a store hangs from an index root, and the root's Ref is the tree's identity.
//
// Two roots have fixed places in the first pool. One is the catalogue's. The other is that of the *built-in index*,
// which is named "" and has its types in the pools' headers. A store has one if `Index::open` or `RTree::open` made it,
// and so has every store of format 1. Any other root starts a block of its own, and its IndexInfo follows it there.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/storage/guarded_word.hpp"
#include "pmtree/detail/storage/ref.hpp"
#include "pmtree/detail/storage/schema.hpp"

namespace pmtree::detail {

class AtomicUpdate;
class Storage;

/// One cache line. An R-tree keeps its own two words in the place of `head` and `art`. A close writes the count, and
/// only atomic updates change the rest.
struct IndexRoot {
  /// In `state`. It is too long for damage to produce, since the next open frees whatever bears it.
  static constexpr std::uint64_t kDropped = 0x2e646570706f7264;  // "dropped."

  Word head;  ///< The first data node. Belongs to that node's lock.
  Word art;
  Word state;         ///< Zero while the index lives.
  Word next_dropped;  ///< The next root on the catalogue's list of those that are still to be freed.
  Word entries;
  Word counted_in;             ///< The generation that wrote `entries`, and above it a checksum of the two.
  std::array<Word, 2> guards;  ///< Checksums of the first two words, which change apart. Zero is none.

  [[nodiscard]] bool dropped() const noexcept { return state.load() == kDropped; }
};
static_assert(sizeof(IndexRoot) == 64);

inline constexpr Ref kBuiltInRoot = (std::uint64_t{4} << 20) + (std::uint64_t{96} << 10);
inline constexpr Ref kCatalogueRoot = kBuiltInRoot + 128;

/// How a node or a log record names its tree. Zero is the built-in index, which is all that format 1 knows.
using Owner = std::uint64_t;

[[nodiscard]] constexpr Owner owner_for(Ref root) noexcept { return root == kBuiltInRoot ? 0 : root; }
[[nodiscard]] constexpr Ref root_of(Owner owner) noexcept { return owner == 0 ? kBuiltInRoot : owner; }

inline constexpr std::size_t kMaxNameBytes = 255;

/// What never changes about an index. It is stored twice, after the root and in the catalogue, so that damage to one
/// place cannot take the types that are needed to salvage it.
struct IndexInfo {
  std::string name;
  Schema schema;
  Ref root;
  std::uint64_t birth = 0;  ///< Tells it from any other index that has had its root there, or will.

  [[nodiscard]] std::string encode() const;
  /// Safe on any bytes, which may go on past its end. None if they fail their checksum.
  [[nodiscard]] static std::optional<IndexInfo> decode(std::string_view bytes);

  friend bool operator==(const IndexInfo&, const IndexInfo&) = default;
};

/// The schema of the catalogue's own tree, which maps names to encoded IndexInfos.
[[nodiscard]] inline Schema catalogue_schema() { return {"index", "bytes", "bytes"}; }

/// Sets one of a root's first two words, and its guard.
void set_root_word(AtomicUpdate& update, Ref word, std::uint64_t value);
/// Sets both to zero.
void clear_root_words(AtomicUpdate& update, Ref root);
/// What its guards say. An R-tree's first word is a lock, and has none.
[[nodiscard]] Checksum root_checksum(const Storage& storage, Ref root, bool is_index) noexcept;
/// Comes to trust the first two words of a root that is known to be one, or throws `corrupt`.
void verify_root(const Storage& storage, Ref root, bool is_index);

/// What the store records of the tree at `root`, whatever `root` is. Throws `corrupt` if there is no such tree.
[[nodiscard]] IndexInfo read_index_info(const Storage& storage, Ref root);
/// Whether an index that has not been dropped has its root there. Safe for any value of `root`.
[[nodiscard]] bool is_live_root(const Storage& storage, Ref root) noexcept;

}  // namespace pmtree::detail
