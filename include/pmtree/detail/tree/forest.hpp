// What a store's ordered trees share: the SMO logs and their updater, the early splitters and the cache of slot orders.
// A tree therefore costs no thread and no log of its own, and one atomic update can change several.
#pragma once

#include <cstddef>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "pmtree/detail/data/order_cache.hpp"
#include "pmtree/detail/smo/updater.hpp"
#include "pmtree/detail/tree/early_splitter.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {

/// Changes to other kinds of trees, which are to share an atomic update of the forest's.
class Rider {
 public:
  /// Adds its steps, and locks out readers. It comes before any node's lock, and the caller is not pinned.
  virtual void join(AtomicUpdate& update) = 0;
  /// Follows every `join`, even one that has thrown.
  virtual void leave(bool committed) noexcept = 0;

 protected:
  ~Rider() = default;
};

class Forest {
 public:
  explicit Forest(Storage& storage);

  /// Stops the updater and empties the logs.
  void close();

  [[nodiscard]] Storage& storage() const noexcept { return storage_; }
  [[nodiscard]] Updater& updater() noexcept { return updater_; }
  [[nodiscard]] OrderCache& orders() noexcept { return orders_; }

  /// From now on nodes are split in the background as they fill. Not for trees that have a sole writer.
  void start_splitting_early() noexcept { splits_early_ = true; }
  [[nodiscard]] bool splits_early() const noexcept { return splits_early_; }
  /// Inserting `key` has filled its node. The thread of the caller's NUMA node will split it.
  template <NodeLayout Layout>
  void note_filled(Tree<Layout>& tree, typename Layout::Key key) noexcept {
    const unsigned numa_node = storage_.environment().topology->current_node();
    if (std::get<EarlySplitter<Layout>>(splitters_[numa_node]).note(tree, key)) updater_.wake(numa_node);
  }
  /// After this none of the tree's nodes is split early. It gets no more notes.
  template <NodeLayout Layout>
  void forget_filled(const Tree<Layout>& tree) noexcept {
    for (Splitters& own : splitters_) std::get<EarlySplitter<Layout>>(own).forget(tree);
  }
  /// Splits the nodes that have filled, as the updater's threads do, and returns whether there were any.
  bool split_noted() noexcept;

  /// Makes `root`, whose words are zero, the root of an empty tree.
  void plant(AtomicUpdate& update, Ref root, const Schema& schema);

  /// All or nothing, after a crash and to readers. The parts ascend strictly by their trees' roots, which with the
  /// order of keys is the order of all locks. The caller is inside the write gate, and is not pinned.
  /// Only a shared writer may have a commit point. If that refuses, nothing changes.
  void apply(Participant& self, std::span<const AnyTreeWrites> parts, Role role = Role::shared_writer,
             CommitPoint* point = nullptr, Rider* rider = nullptr);

  /// For a sole writer. Applies the first `most_writes` of the writes, or as many as reach `most_leaves` nodes, and
  /// returns the parts that are left, of which it may have shortened the first. Readers never wait for its fences.
  [[nodiscard]] std::span<AnyTreeWrites> apply_first(Participant& self, std::span<AnyTreeWrites> parts,
                                                     std::size_t most_writes, std::size_t most_leaves);

  /// Runs `change(update)`, a second time if it lacked space that the updater or readers were only holding up.
  template <class F>
  auto attempt(const F& change);

 private:
  using Splitters = std::tuple<EarlySplitter<WordLayout>, EarlySplitter<PackedLayout>>;

  bool split_noted(unsigned numa_node, const std::stop_token& stop) noexcept;

  Storage& storage_;
  OrderCache orders_;
  std::vector<Splitters> splitters_;  // By NUMA node.
  bool splits_early_ = false;
  Updater updater_;  // Last, since its threads use the rest.
};

template <class F>
auto Forest::attempt(const F& change) {
  const auto once = [&] {
    AtomicUpdate update(storage_);
    return change(update);
  };
  return reporting_memory(storage_.path(), [&] {
    try {
      return once();
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
    }
    updater_.catch_up();
    storage_.reclaim();
    return once();
  });
}

}  // namespace pmtree::detail
