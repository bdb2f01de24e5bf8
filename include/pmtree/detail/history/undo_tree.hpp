// One index's undo records, by key: a B+-tree in DRAM whose leaves point to the keys' chains.
//
// Readers take no lock: they validate each node's version, and their pin keeps whatever they have met from being freed.
// A writer locks one leaf to add a record. Everything else, that is sweeping out records and splitting or removing
// nodes, is done by one thread at a time.
//
// A reader of a young snapshot may have to cross many records that only an old one needs, as at the head of a queue. So
// a leaf in which it has found nothing gets a *ceiling*, a time that no record there is newer than, and so does a node
// whose children all have one. Later readers skip such a node whole. A writer takes the ceilings off its path first.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pmtree/detail/concurrency/version_lock.hpp"
#include "pmtree/detail/history/copies.hpp"
#include "pmtree/detail/history/horizon.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/platform/key_interval.hpp"

namespace pmtree::detail {

class UndoTree {
  struct Node;
  struct Inner;
  static constexpr unsigned kKeys = 48;  // In a node.

 public:
  class Cursor;

  /// Spares a `push` its way down, unless the leaf's parent has changed by then.
  struct Hint {
    const Node* parent = nullptr;
    Version seen = {};
    Node* leaf = nullptr;
  };

  struct DeleteNode {
    void operator()(Node* node) const noexcept;
  };
  /// What has been unlinked. It may be destroyed once the readers of that moment have unpinned.
  struct Garbage {
    /// Frees the records, faster than the destructor would.
    void free_records() noexcept;

    std::vector<UndoRecord::Owned> records;
    std::vector<std::unique_ptr<Node, DeleteNode>> nodes;
  };
  /// What a change of structure needs, and what it has done, even if it then throws.
  struct Sweep {
    SlabHeap& heap;
    const Horizon& horizon;
    /// Empty, or for each of the horizon's snapshots the bytes that no newer one needs. The sweep adds to them.
    std::span<std::uint64_t> needed = {};
    Garbage garbage = {};
    std::size_t allocated_bytes = 0;
    std::size_t freed_bytes = 0;
    std::size_t examined_bytes = 0;
    bool planted = false;   ///< The tree had no node before.
    unsigned new_keys = 0;  ///< About how many it has gained, to judge by its leaves.
  };

  /// The records that are still in the Backlog, in lists through their `older`.
  struct Unfiled {
    /// The order matters, since records move from the first list to the second.
    [[nodiscard]] bool has_any() const noexcept { return newest.load() != nullptr || in_hand.load() != nullptr; }

    std::atomic<UndoRecord*> newest = nullptr;
    std::atomic<UndoRecord*> in_hand = nullptr;  ///< Of whoever files them, oldest first.
    std::atomic<bool> is_enrolled = false;
  };

  /// `copies` is null for an index that never has any.
  explicit UndoTree(std::shared_ptr<CopyList> copies = nullptr) noexcept : copies_(std::move(copies)) {}
  UndoTree(const UndoTree&) = delete;
  UndoTree& operator=(const UndoTree&) = delete;
  ~UndoTree() { clear(); }

  [[nodiscard]] bool is_empty() const noexcept { return root_.load(std::memory_order_acquire) == nullptr; }
  [[nodiscard]] const std::shared_ptr<CopyList>& copies() const noexcept { return copies_; }
  [[nodiscard]] Unfiled& unfiled() noexcept { return unfiled_; }
  [[nodiscard]] const Unfiled& unfiled() const noexcept { return unfiled_; }

  // The caller is pinned for these four.

  /// Starts fetching the key's leaf. Only with `to_push` do other cores lose their copies.
  [[nodiscard]] Hint prefetch_for(std::string_view key, bool to_push = true) const noexcept;
  /// The key's newest record, or null.
  [[nodiscard]] const UndoRecord* find(std::string_view key) const noexcept;
  /// Calls `visit` with the newest record of each key that may have been written after `since`, in order, until it
  /// returns false. Returns whether it never did.
  bool for_each(const KeyInterval& keys, bool forward, Time since, FunctionRef<bool(const UndoRecord&)> visit) const;

  enum class Push : std::uint8_t {
    first,    ///< The tree owns the record, which is its key's only one.
    on_top,   ///< The same, but the key has others.
    held,     ///< Another writer holds the key.
    crowded,  ///< Call `make_room`.
  };
  /// A hint must be of the current epoch.
  [[nodiscard]] Push push(UndoRecord& record, const Hint* hint = nullptr) noexcept;

  /// Sweeps the key's leaf, and splits it if it is still nearly full.
  void make_room(std::string_view key, Sweep& sweep);
  /// Sweeps the key's leaf and removes it if that empties it. Sets `key` to the next leaf's, or returns false.
  [[nodiscard]] bool sweep_leaf(std::string& key, Sweep& sweep);

  /// Hides every record from the readers who come later. No writer is running.
  void detach() noexcept {
    if (Node* const root = root_.exchange(nullptr)) detached_ = root;
  }
  /// Frees every record, detached or not. Nobody else is among them.
  void clear() noexcept;

 private:
  /// As a rule a leaf, in a version that has yet to be validated, and the separators around it. Null means none.
  struct Place {
    Node* leaf;
    Version seen;
    const UndoRecord* low;
    const UndoRecord* high;
    const Node* before = nullptr;  ///< Its neighbours under the same parent, only to be prefetched.
    const Node* after = nullptr;
  };

  /// The leaf of `key`, or with `below` of the keys just below it, or with no key the last. It stops early, at any
  /// node whose ceiling is less than `least_ceiling`.
  [[nodiscard]] Place descend(std::optional<std::string_view> key, bool below = false,
                              Time least_ceiling = 0) const noexcept;
  /// None if the leaf is not as it was `seen`.
  [[nodiscard]] static std::optional<Push> try_to_push(Node& leaf, Version seen, UndoRecord& record) noexcept;
  /// Gives the key's leaf a ceiling, and its ancestors if they can have one, unless that would mean waiting.
  void try_to_cap(std::string_view key) const noexcept;
  /// Splits the highest full node on the way to the key's leaf, or else that leaf, and then returns true.
  [[nodiscard]] bool split_towards(std::string_view key, Sweep& sweep);
  /// The leaf is locked.
  void sweep_locked(Node& leaf, Sweep& sweep) const;
  void split(Inner* parent, unsigned place, Node& node, Sweep& sweep);
  void remove_if_empty(std::string_view key, Sweep& sweep);

  std::atomic<Node*> root_ = nullptr;
  Node* detached_ = nullptr;
  const std::shared_ptr<CopyList> copies_;
  alignas(kLineBytes) mutable std::mutex restructuring_;  // Readers of the root keep their line.
  alignas(kLineBytes) Unfiled unfiled_;
};

}  // namespace pmtree::detail
