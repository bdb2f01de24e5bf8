// An open ordered index, whatever its types: its tree, and its part of the write buffer if the store has one.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <type_traits>

#include "pmtree/detail/buffer/key_filter.hpp"
#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/engine/table.hpp"
#include "pmtree/detail/follower/glimpse.hpp"
#include "pmtree/detail/history/clock.hpp"
#include "pmtree/detail/platform/owning_ptr.hpp"
#include "pmtree/detail/tree/tree.hpp"
#include "pmtree/detail/tree/write_list.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class FollowedIndex;
class ChangeFilter;
class History;
class IndexBuffer;
class Recorder;
struct Trail;
class UndoTree;
class WriteBuffer;

template <NodeLayout Layout>
class IndexEngine final : public Table {
 public:
  using Key = typename Layout::Key;
  using LookupKey = typename Layout::LookupKey;
  using Node = typename Layout::Node;

  /// How many lookups `get_group` overlaps.
  static constexpr std::size_t kGroup = 32;

  IndexEngine(StoreEngine& store, const IndexInfo& info);
  ~IndexEngine() override;

  /// With `at` it passes over the buffered writes that are newer than that snapshot, but not over those in the tree.
  /// `is_alone`: the caller has too much to do between its lookups for their cache misses to overlap.
  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get(Key key, Sink& sink, const ListedSnapshot* at = nullptr,
                                             [[maybe_unused]] bool is_alone = false) {
    require_within_limits(key);
    const LookupKey lookup(key);
    {
      Participant& self = storage().participants().self();
      const Epochs::Pin pin(storage().epochs(), storage().participants(), self);
      if (const TreeBase::State state = tree_.state(); tree_can_answer(state, lookup)) [[likely]] {
        const Ref hint = tree_.hint(self, lookup, state);
        if constexpr (Layout::kFixedSize) {
          if (is_alone) prefetch(&storage().template at<Node>(hint).slots, sizeof(Node::slots));
        }
        return get_from(self, lookup, hint, sink);
      }
      if constexpr (Layout::kFixedSize) {
        const Glimpse seen = followed_ != nullptr ? glimpse_followed(key) : Glimpse{Glimpse::unsure};
        if (seen.outcome != Glimpse::unsure) {
          sink.take(seen.value);
          return seen.outcome == Glimpse::found;
        }
      }
    }
    return get_through_buffer(key, sink, last_seen_by(at));
  }

  [[nodiscard, gnu::always_inline]] bool contains(Key key, const ListedSnapshot* at = nullptr) {
    require_within_limits(key);
    const LookupKey lookup(key);
    {
      Participant& self = storage().participants().self();
      const Epochs::Pin pin(storage().epochs(), storage().participants(), self);
      if (const TreeBase::State state = tree_.state(); tree_can_answer(state, lookup)) [[likely]] {
        return tree_.contains(self, lookup, tree_.hint(self, lookup, state));
      }
    }
    if (followed_ != nullptr) return contains_followed(key);
    return read_through_buffer(
        key, last_seen_by(at), [](const typename Layout::Record&) {},
        [&](Participant& self, const LookupKey& own) { return tree_.contains(self, own, tree_.hint(self, own)); });
  }

  /// Looks up at most `kGroup` keys, starting every cache miss before it waits for any. Calls `found(index, sink)`.
  template <class Sink, class Found>
  void get_group(std::span<const LookupKey> lookups, const ListedSnapshot* snapshot, const Found& found) {
    Participant& self = storage().participants().self();
    std::size_t done = 0;
    if (followed_ == nullptr) {
      const TreeBase::Pin pin(tree_, self);
      std::array<Art::Search, kGroup> hints;
      for (const LookupKey& lookup : lookups) require_within_limits(lookup.key());
      while (done < lookups.size() && !may_be_buffered(lookups[done])) ++done;
      tree_.hint_all(self, lookups, hints);
      for (std::size_t at = 0; at < done; ++at) {
        if (Sink sink; get_from(self, lookups[at], hints[at].here, sink)) found(at, sink);
      }
    }
    // A read of the buffer takes its own pin. The nodes are in the cache by now.
    for (std::size_t at = done; at < lookups.size(); ++at) {
      if (Sink sink; get(lookups[at].key(), sink, snapshot)) found(at, sink);
    }
  }

  /// The record has no chain yet, and the condition no commit point.
  [[gnu::always_inline]] bool write(const Write<Layout>& write, const Condition<Layout>& condition = {}) {
    require_within_limits(write.record);
    if (tree_.state() == 0) [[likely]] {
      Participant& self = storage().participants().self();
      const WriteGate::Pass pass(storage().gate(), self);
      if (is_undisturbed() && (!recording_.load(std::memory_order_relaxed) || is_exempt())) [[likely]] {
        return tree_.write_plainly(self, write, condition);
      }
    }
    return write_in_general(write.key(), write.record.value, write.erase, condition.kind, condition.expected);
  }

  void apply(const WriteList<Layout>& batch);
  std::size_t erase_range(Key from, Key to);

  /// Replaces the key's value by `change(old)`, atomically, and returns the old one. The values are `bytes` long, which
  /// is at most a word, and a missing one counts as 0.
  std::uint64_t update_word(Key key, std::size_t bytes, FunctionRef<std::uint64_t(std::uint64_t)> change);

  /// A recording writer calls this before it changes `key` other than through the log.
  void save_old_value(Recorder& recorder, Key key);
  /// The same for the keys of a batch, whose cache misses overlap.
  void save_old_values(Recorder& recorder, std::span<const Write<Layout>> writes);
  /// For the history's filter and the write buffer's, which all indexes share.
  [[nodiscard, gnu::always_inline]] std::uint32_t hash_of(Key key) const noexcept {
    return LookupKey(key).hash() ^ salt_;
  }
  [[nodiscard]] UndoTree& undo_tree() const noexcept { return *undo_tree_; }
  [[nodiscard]] CopyList* copies() const noexcept override;

  [[gnu::always_inline]] void require_within_limits(const typename Layout::Record& record) const {
    detail::require_within_limits<Layout>(record, [this] { return storage().path().native(); });
  }
  [[gnu::always_inline]] void require_within_limits(Key key) const {
    require_within_limits(typename Layout::Record{key, {}});
  }

  [[nodiscard]] Storage& storage() const noexcept { return tree_.storage(); }
  [[nodiscard]] Tree<Layout>& tree() noexcept { return tree_; }
  [[nodiscard]] TreeBase& base() noexcept override { return tree_; }
  // Both are null if the store has no write buffer.
  [[nodiscard]] WriteBuffer* buffer() const noexcept;
  [[nodiscard]] IndexBuffer* own_buffer() const noexcept override { return own_buffer_.get(); }

  /// Null unless the store is only read. All reads then go through it, and none through the tree.
  [[nodiscard]] const FollowedIndex<Layout>* followed() const noexcept { return followed_.get(); }

  /// Fills an empty index from ascending records. Its other writers wait. Unless it finishes, it takes back what it
  /// has loaded.
  class Loader {
   public:
    explicit Loader(IndexEngine& engine);
    Loader(const Loader&) = delete;
    Loader& operator=(const Loader&) = delete;
    ~Loader();

    void add(const typename Layout::Record& record) {
      require_next(record, pending_);
      if (pending_.memory_bytes() >= step_bytes_) flush();
      pending_.add({record});
    }
    /// Adds records until `next` returns null. Another thread may call it while this one writes those before.
    void add_all(FunctionRef<const typename Layout::Record*()> next);
    void finish();

   private:
    class Step;

    void require_next(const typename Layout::Record& record, const WriteList<Layout>& before) const {
      engine_.require_within_limits(record);
      if (before.size() != 0 && record.key <= before[before.size() - 1].key()) fail_unsorted();
    }
    [[noreturn]] void fail_unsorted() const;
    void write_pending();
    void flush();

    IndexEngine& engine_;
    OwningPtr<LoadLock> lock_;
    std::size_t step_bytes_;
    WriteList<Layout> pending_;
    std::vector<Write<Layout>> scratch_;
    std::atomic<std::uint64_t> loaded_ = 0;
    bool finished_ = false;
  };

 private:
  [[nodiscard]] unsigned slots_per_node() const noexcept override { return kSlots; }
  [[nodiscard]] std::uint64_t known_size() override;
  [[nodiscard]] std::uint64_t count_entries() override;
  [[nodiscard]] std::uint64_t count_followed() override;
  void audit(Audit& audit) override;
  void leave_store() noexcept override;
  void copy_to(Table& copy, const std::shared_ptr<SnapshotState>& snapshot) override;

  // A read of the buffer sees the writes up to some number: a snapshot's, or one that these stand for.
  static constexpr std::uint64_t kLatest = UINT64_MAX;  // For writers.
  static constexpr std::uint64_t kVisible = kLatest - 1;

  [[nodiscard, gnu::always_inline]] static std::uint64_t last_seen_by(const ListedSnapshot* snapshot) noexcept {
    return snapshot != nullptr ? snapshot->logged : kVisible;
  }
  /// For writers.
  template <class Sink>
  [[nodiscard]] bool get_latest(Key key, Sink& sink);
  /// Lets the cache misses of `save_old_value` overlap with the last write's fence, which holds up stores but no loads.
  [[nodiscard]] Trail prefetch_old_value(Participant& self, const LookupKey& lookup);
  void save_old_value(Participant& self, Recorder& recorder, const LookupKey& lookup, const Trail& trail);

  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get_from(Participant& self, const LookupKey& lookup, Ref hint, Sink& sink) {
    return tree_.find(self, lookup, hint, [&](const Node& node, unsigned slot, Version seen) {
      return Layout::read_value(storage(), node, slot, seen, sink);
    });
  }

  [[nodiscard, gnu::always_inline]] bool may_be_buffered(const LookupKey& lookup) const noexcept {
    return filter_ != nullptr && filter_->may_hold(lookup.hash() ^ salt_);
  }
  /// A pinned reader asks this first: a node that it had found earlier might lack writes that were drained since.
  [[nodiscard, gnu::always_inline]] bool tree_can_answer(TreeBase::State state,
                                                         const LookupKey& lookup) const noexcept {
    if (state == 0) [[likely]] {
      return true;
    }
    return (state & (TreeBase::kDropped | TreeBase::kReadOnly)) == 0 && !may_be_buffered(lookup);
  }
  /// Under a pin, gives `take` the key's buffered put, or if it has no buffered write up to `last` returns `from_tree`.
  [[nodiscard]] bool read_through_buffer(Key key, std::uint64_t last,
                                         FunctionRef<void(const typename Layout::Record&)> take,
                                         FunctionRef<bool(Participant&, const LookupKey&)> from_tree);
  /// Not inlined. A value of at most a word takes a sink of its own, so that the caller's stays in registers.
  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get_through_buffer(Key key, Sink& sink, std::uint64_t last) {
    if constexpr (std::is_same_v<Sink, OwnedSink<Layout>>) {
      return get_owned(key, sink, last);
    } else if constexpr (sizeof(Sink) <= sizeof(std::uint64_t)) {
      if (followed_ != nullptr) return get_followed(key, sink);
      OwnedSink<Layout> own;
      if (!get_owned(key, own, last)) return false;
      sink.take(own.result());
      return true;
    } else {
      return get_into(key, sink, last);
    }
  }
  /// `get_into` as the library has compiled it, which saves most callers that work.
  [[nodiscard]] bool get_owned(Key key, OwnedSink<Layout>& sink, std::uint64_t last);
  template <class Sink>
  [[nodiscard, gnu::noinline]] bool get_into(Key key, Sink& sink, std::uint64_t last) {
    if (followed_ != nullptr) return get_followed(key, sink);
    const auto take = [&](const typename Layout::Record& record) {
      if constexpr (!Layout::kFixedSize) {
        if (record.overflow != 0) return Layout::read_chain(storage(), record.overflow, sink);
      }
      sink.take(record.value);
    };
    return read_through_buffer(key, last, take, [&](Participant& self, const LookupKey& lookup) {
      return get_from(self, lookup, tree_.hint(self, lookup), sink);
    });
  }
  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get_followed(Key key, Sink& sink) {
    if constexpr (Layout::kFixedSize) {
      std::uint64_t word = 0;
      const bool found = copy_followed(key, word);
      sink.take(word);
      return found;
    } else {
      return copy_followed(key, [&](std::size_t size) { return sink.room(size); });
    }
  }
  /// One function and no `requires`, which GCC and Clang would put into its symbol differently.
  using CopyTarget = std::conditional_t<Layout::kFixedSize, std::uint64_t&, FunctionRef<char*(std::size_t)>>;
  [[nodiscard]] bool copy_followed(Key key, CopyTarget target);
  [[nodiscard]] Glimpse glimpse_followed(std::uint64_t key) const noexcept;
  [[nodiscard]] bool contains_followed(Key key);
  /// It takes the fields one by one. A copy of a struct loads wider than it was stored, and so waits for the last
  /// fence.
  bool write_in_general(Key key, typename Layout::Value value, bool erase, typename Condition<Layout>::Kind kind,
                        typename Layout::Value expected);

  const KeyFilter* filter_ = nullptr;  // The write buffer's.
  std::uint32_t salt_;
  OwningPtr<IndexBuffer> own_buffer_;
  History& history_;
  const std::atomic<bool>& recording_;  // The history's.
  Tree<Layout> tree_;
  std::shared_ptr<UndoTree> undo_tree_;
  OwningPtr<FollowedIndex<Layout>> followed_;
};

}  // namespace pmtree::detail
