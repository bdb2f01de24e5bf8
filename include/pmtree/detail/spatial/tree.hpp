// The R-tree's protocols. Four rules hold them together.
//
//  1. Every box on the way to an entry covers it, on the media too. Boxes grow durably before an insert commits, and
//     shrink only after an erase has, so a torn or lost change to a box is harmless.
//  2. Entries never move in place. A split or merge writes new nodes and swaps them into the parent with one word; the
//     old nodes stay as they were until no reader is pinned. So a reader that takes each node at one instant sees each
//     entry once, however stale its pointers, and never goes back to a parent.
//  3. A child's box changes only under the locks of both parent and child. An insert validates the parent after it has
//     noted the child's version, so once it locks the child at that version, the boxes that it saw still cover.
//  4. Nobody waits for a lock while holding one.
//
// A *merge* makes many writes at once, by copying nodes (merge.ipp). Its caller keeps all other writers out.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/concurrency/commit_point.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/spatial/space.hpp"
#include "pmtree/detail/storage/tree_base.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {
class AtomicUpdate;
class Audit;
class StepwiseFree;
}  // namespace pmtree::detail

namespace pmtree::detail::spatial {

[[nodiscard]] Schema schema_for(Shape shape);
/// Throws `type_mismatch`, naming `dir`, unless the schema is an R-tree's.
[[nodiscard]] Shape shape_of(const Schema& schema, const std::filesystem::path& dir);
/// From a schema's `key_type`, such as "box(2,f64)".
[[nodiscard]] std::optional<Shape> shape_named(std::string_view key_type);

/// For a call that holds entries in DRAM. Throws `too_large` if so many words of them are past its limit.
void require_room(const Storage& storage, std::size_t words);

/// Frees all that hangs from the root of an R-tree which nobody uses. It goes on from wherever a crash has left it, and
/// throws `corrupt` on meeting damage.
void free_tree(StepwiseFree& steps, const IndexInfo& info);

/// The checksum that the node at `ref`, of which `node` may be a copy, has with these slots in use.
[[nodiscard]] std::uint64_t checksum_for(const Space& space, const Node& node, Ref ref, Slots slots) noexcept;
[[nodiscard]] Checksum node_checksum(const Space& space, const Node& node, Ref ref) noexcept;
/// Comes to trust the node at `ref`, or throws `corrupt`.
void verify_node(const Storage& storage, const Space& space, Ref ref);
[[nodiscard, gnu::always_inline]] inline Node& trusted_node(const Storage& storage, const Space& space, Ref ref) {
  if (!storage.verified().has_node(ref)) [[unlikely]] {
    verify_node(storage, space, ref);
  }
  return storage.at<Node>(ref);
}

/// The slots of a node that nobody is writing, less an insert that a crash tore.
[[nodiscard]] Slots committed_slots(const Space& space, const Node& node) noexcept;

/// The committed, well-formed entries in a block of the data layer, from its bytes alone; none unless it is a leaf.
/// `block` is aligned to 8 bytes and may hold anything.
[[nodiscard]] std::vector<std::uint64_t> records_in_block(const Space& space, std::span<const std::byte> block);

/// The locks that one operation holds.
class Locks {
 public:
  explicit Locks(Storage& storage) noexcept : storage_(storage) {}
  Locks(const Locks&) = delete;
  Locks& operator=(const Locks&) = delete;
  ~Locks() {
    for (; count_ != 0; --count_) storage_.unlock(*held_[count_ - 1], held_[count_ - 1]->peek());
  }

  [[nodiscard]] bool take(Ref block, Version seen) {
    PMTREE_ASSERT(count_ < held_.size(), "an operation holds no more locks than there are levels");
    auto& lock = storage_.at<VersionLock>(block);
    if (!storage_.try_lock(block, lock, seen)) return false;
    held_[count_++] = &lock;
    return true;
  }

 private:
  Storage& storage_;
  std::array<VersionLock*, kLevels> held_;
  unsigned count_ = 0;
};

/// A node as it was when its lock had some version.
struct Seen {
  Ref ref;
  Node* node;
  Version version;
  Slots slots;
  unsigned level;

  [[nodiscard]] bool still_valid() const noexcept { return node->lock.validate(version); }
};

class Tree : public TreeBase {
 public:
  static constexpr unsigned kAnyLevel = kLevels;
  /// A node with no more entries than this is merged if a neighbour has room.
  static constexpr unsigned kSparse = kSlots / 4;
  /// A split puts two new slots beside the one that they replace.
  static constexpr unsigned kMostChildren = kSlots - 1;

  /// A root of zeros is an empty tree.
  Tree(Storage& storage, Ref root, Shape shape);

  [[nodiscard]] const Space& space() const noexcept { return *space_; }

  // Boxes must be sound. The caller is inside the write gate, or has paused it. A commit point must not refuse.
  void insert(Participant& self, const std::uint64_t* record, CommitPoint* point = nullptr);
  bool erase(Participant& self, const std::uint64_t* record, CommitPoint* point = nullptr);

  // No other writer may be using this tree for these.

  void bulk_load(std::span<const std::uint64_t> records, CommitPoint* point = nullptr);

  /// A write: the entry with this EntryKey is to have so many copies.
  struct Copies {
    std::string_view key;
    std::uint64_t copies;
  };
  struct Merged {
    std::size_t writes = 0;  ///< That were taken.
    std::int64_t entries = 0;
    std::int64_t nodes = 0;
  };
  /// Adds the first of the writes to the update, until they have reached `most_nodes`. No key comes twice.
  [[nodiscard]] Merged merge(AtomicUpdate& update, std::span<const Copies> writes, std::size_t most_nodes);
  /// Once that has been applied. `count` is the caller's share of `entries`.
  static void count_in(Participant& self, OwnCounter& count, const Merged& merged) noexcept;
  /// Between these, queries wait to begin.
  void lock_anchor();
  void unlock_anchor() noexcept;
  /// Makes the first of some writes that are durable in the log already, and returns how many. With `most_nodes` 0, or
  /// in a full store, that is one, in place. It lowers `most_nodes` to what there was room for.
  [[nodiscard]] std::size_t drain(Participant& self, std::span<const Copies> writes, std::size_t& most_nodes);

  /// The entry of a key from the write log. Throws `corrupt` if it is none.
  [[nodiscard]] Record checked_record(std::string_view key) const;

  /// For each level, the slot that a walk has reached.
  using Cursor = std::array<std::uint8_t, kLevels>;
  /// Moves the walk's next node if the heap is vacating its chunk, and returns whether there are more.
  [[nodiscard]] bool relocate_next(Participant& self, Cursor& cursor);

  // Writers are paused.
  [[nodiscard]] std::uint64_t count_entries();
  void audit(Audit& audit);

  // For readers, who must be pinned.

  [[nodiscard]] std::uint64_t copies_of(const std::uint64_t* record);

  /// Null in an empty tree.
  [[nodiscard]] Ref root() { return see_anchor().root; }

  /// `link` was read from `holder`, and has been validated.
  [[nodiscard]] Ref follow(Ref holder, Link link) const {
    const Ref ref = target_of(link);
    if (ref == 0) [[unlikely]] {
      storage_.fail_at(holder, "a link to a node is damaged");
    }
    return ref;
  }

  /// Waits until the node is unlocked. Levels are checked, so no walk is endless.
  [[nodiscard, gnu::always_inline]] Seen see(Ref ref, unsigned expected_level) {
    Node& node = trusted_node(storage_, *space_, ref);
    const std::uint64_t level = node.level();
    if (level >= kLevels || (level != expected_level && expected_level != kAnyLevel)) [[unlikely]] {
      storage_.fail_at(ref, "a node's header is damaged");
    }
    const Version version = unlocked_version(ref);
    return {ref, &node, version, node.slots(), static_cast<unsigned>(level)};
  }

  void fetch(Ref ref) const noexcept { prefetch(&storage_.at<Node>(ref), node_bytes_); }

 private:
  struct SeenAnchor {
    Version version;
    Ref root;
  };
  /// The nodes from a root down, by level, each with the slot that leads on.
  struct Path {
    unsigned top;
    std::array<Seen, kLevels> nodes;
    std::array<unsigned, kLevels> slots;
  };
  enum class Tidied : std::uint8_t { changed, unchanged, contended };

  [[nodiscard]] Version unlocked_version(Ref block) {
    const Version version = storage_.at<VersionLock>(block).peek();
    return version.locked() ? wait_for(block) : version;
  }
  [[nodiscard]] Anchor& anchor() const noexcept { return storage_.at<Anchor>(root_ref()); }
  [[nodiscard, gnu::always_inline]] SeenAnchor see_anchor() {
    for (;;) {
      const Version version = unlocked_version(root_ref());
      const Link root = anchor().root.load();
      if (anchor().lock.validate(version)) return {version, root == 0 ? 0 : follow(root_ref(), root)};
    }
  }

  static void pass(CommitPoint* point) noexcept {
    if (point != nullptr) static_cast<void>(point->reached_under_locks());
  }

  // tree.ipp
  [[nodiscard]] std::uint64_t copies_below(Ref ref, unsigned level, const std::uint64_t* record);
  [[gnu::cold]] Version wait_for(Ref block);
  [[nodiscard]] bool is_torn(Ref block) const noexcept;
  void recover(Ref block);
  [[nodiscard]] bool is_retired(const Seen& seen) const;
  [[nodiscard]] bool try_insert(const std::uint64_t* record, CommitPoint* point);
  [[nodiscard]] bool try_commit(const Path& path, unsigned highest_grown, const std::uint64_t* record,
                                CommitPoint* point);
  void insert_atomically(const Path& path, unsigned highest_grown, const std::uint64_t* record);
  [[nodiscard]] bool find(Path& path, unsigned level, const std::uint64_t* record);
  [[nodiscard]] bool find_below(Path& path, const Seen& start, unsigned level, const std::uint64_t* record);
  [[nodiscard]] std::optional<unsigned> slot_holding(const Node& node, Slots slots, std::uint64_t payload) const;
  /// Calls `visit(Seen)` on every node. Writers must be paused.
  template <class F>
  void walk(Ref ref, unsigned level, const F& visit);

  // checksum.ipp. The caller has locked the node.
  /// For a leaf that is about to have these slots. It shares their line, and so their flush.
  void renew_checksum(Ref ref, Slots slots);
  /// For an inner node. Returns false where checksums are kept. Elsewhere it drops the node's, if that has one.
  [[nodiscard]] bool ready_to_change_in_place(const Seen& seen);
  /// The other way to change it.
  void rewrite(AtomicUpdate& update, const Seen& seen, FunctionRef<void(Node&)> change);

  // reshape.ipp
  [[nodiscard]] bool try_plant(Version anchor_version, const std::uint64_t* record, CommitPoint* point);
  void try_split(Version anchor_version, const Path& path);
  void tidy(Path& path, unsigned level, Record key);
  [[nodiscard]] Tidied tidy_child(const Seen& parent, unsigned slot, const Seen& child);
  [[nodiscard]] bool shrink_box(const Seen& parent, unsigned slot, const Record& bounds);
  [[nodiscard]] bool try_merge(const Seen& parent, unsigned slot, const Seen& child, const Record& bounds);
  void tidy_root();
  [[nodiscard]] bool try_relocate(Version anchor_version, const Path& path, unsigned level);
  /// Writes a new node, and in `entry` the record for its parent.
  void build(AtomicUpdate& update, unsigned level, std::span<const std::uint64_t> records, std::uint64_t* entry);
  /// Commits: `parent` loses the slots `removed` and gains the entries `added`.
  void replace(AtomicUpdate& update, const Seen& parent, Slots removed, std::span<const std::uint64_t> added);
  void commit_root(AtomicUpdate& update, Link root);
  void load(std::span<const std::uint64_t> records, CommitPoint* point);

  /// Runs `write` again if it fails for want of space, which readers may only have been holding on to.
  template <class F>
  void retrying_when_full(const F& write);

  std::unique_ptr<const Space> space_;
  std::size_t node_bytes_;
  unsigned words_;  // In a record.
  std::atomic<std::uint64_t> births_ = 0;
};

template <class F>
void Tree::walk(Ref ref, unsigned level, const F& visit) {
  if (ref == 0) return;
  const Seen seen = see(ref, level);
  visit(seen);
  for (Slots rest = seen.level == 0 ? 0 : seen.slots; rest != 0; rest &= rest - 1) {
    walk(follow(ref, space_->payload(*seen.node, lowest_bit(rest))), seen.level - 1, visit);
  }
}

template <class F>
[[gnu::always_inline]] inline void Tree::retrying_when_full(const F& write) {
  for (bool is_first = true;; is_first = false) {
    try {
      return write();
    } catch (const Error& error) {
      if (error.code() != Errc::no_space || !is_first) throw;
    }
    storage_.reclaim();
  }
}

}  // namespace pmtree::detail::spatial
