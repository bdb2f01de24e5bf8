// An open index, whatever its types: the store, the tree, the write buffer if there is one, and what spans them.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <span>

#include "pmtree/detail/buffer/key_filter.hpp"
#include "pmtree/detail/tree/tree.hpp"
#include "pmtree/detail/tree/write_list.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class BackupScan;
template <NodeLayout Layout>
class WriteBuffer;

template <NodeLayout Layout>
class Engine {
 public:
  using Key = typename Layout::Key;
  using LookupKey = typename Layout::LookupKey;
  using Node = typename Layout::Node;

  /// How many lookups `get_group` overlaps.
  static constexpr std::size_t kGroup = 32;

  [[nodiscard]] static std::unique_ptr<Engine> open(const std::filesystem::path& dir, const Schema& schema,
                                                    const Options& options, const Environment& environment);
  /// Without `close`, destroying it leaves the files as a crash would.
  ~Engine();
  void close();

  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get(Key key, Sink& sink) {
    require_within_limits(key);
    const LookupKey lookup(key);
    {
      Participant& self = storage_.participants().self();
      const Epochs::Pin pin(storage_.epochs(), self);
      const Ref hint = tree_.hint(lookup);  // First, so that the filter's cache miss overlaps the node's.
      if (!may_be_buffered(lookup)) [[likely]] {
        return get_from(self, lookup, hint, sink);
      }
    }
    typename Layout::OwnedValue value = {};
    const bool found = get_through_buffer(key, &value);
    if (found) sink.take(value);
    return found;
  }

  [[nodiscard, gnu::always_inline]] bool contains(Key key) {
    require_within_limits(key);
    const LookupKey lookup(key);
    {
      Participant& self = storage_.participants().self();
      const Epochs::Pin pin(storage_.epochs(), self);
      const Ref hint = tree_.hint(lookup);
      if (!may_be_buffered(lookup)) [[likely]] {
        return tree_.contains(self, lookup, hint);
      }
    }
    return get_through_buffer(key, nullptr);
  }

  /// Looks up at most `kGroup` keys, starting every cache miss before it waits for any. Calls `found(index, sink)`.
  template <class Sink, class Found>
  void get_group(std::span<const LookupKey> lookups, const Found& found) {
    Participant& self = storage_.participants().self();
    std::size_t done = 0;
    {
      const Epochs::Pin pin(storage_.epochs(), self);
      std::array<Art::Search, kGroup> hints;
      for (const LookupKey& lookup : lookups) require_within_limits(lookup.key());
      tree_.hint_all(lookups, hints);
      if constexpr (!Layout::kFixedSize) {
        for (std::size_t at = 0; at < lookups.size(); ++at)
          Layout::prefetch_record(tree_.node_at(hints[at].here), lookups[at]);
      }
      for (; done < lookups.size() && !may_be_buffered(lookups[done]); ++done) {
        if (Sink sink; get_from(self, lookups[done], hints[done].here, sink)) found(done, sink);
      }
    }
    // The buffer is not entered under a pin. The nodes are in the cache by now.
    for (std::size_t at = done; at < lookups.size(); ++at) {
      if (Sink sink; get(lookups[at].key(), sink)) found(at, sink);
    }
  }

  [[gnu::always_inline]] bool write(const Write<Layout>& write, const Condition<Layout>& condition = {}) {
    require_within_limits(write.record);
    if (filter_ != nullptr) [[unlikely]] {
      return write_through_buffer(write, condition);
    }
    Participant& self = storage_.participants().self();
    const WriteGate::Pass pass(storage_.gate(), self);
    if (backup_scan_ != nullptr) [[unlikely]] {
      preserve(write.key());
    }
    return tree_.write(self, write, condition);
  }

  void apply(const WriteList<Layout>& batch);
  std::size_t erase_range(Key from, Key to);

  [[nodiscard]] std::uint64_t size();
  [[nodiscard]] Durability durability() const noexcept { return storage_.persistence().mode(); }
  void sync();
  void backup(const std::filesystem::path& new_dir);
  [[nodiscard]] Stats stats();
  [[nodiscard]] CheckReport check();

  [[nodiscard]] Storage& storage() noexcept { return storage_; }
  [[nodiscard]] Tree<Layout>& tree() noexcept { return tree_; }
  /// Null if there is none.
  [[nodiscard]] WriteBuffer<Layout>* buffer() noexcept { return buffer_.get(); }

  /// While one exists no other write is running, and the tree holds everything.
  class ExclusiveAccess;

  /// Fills an empty index from ascending records. Other writers wait for it. Unless it finishes, it takes back what it
  /// has loaded.
  class Loader {
   public:
    explicit Loader(Engine& engine);
    Loader(const Loader&) = delete;
    Loader& operator=(const Loader&) = delete;
    ~Loader();

    void add(const typename Layout::Record& record) {
      engine_.require_within_limits(record);
      if (pending_.size() != 0 && record.key <= pending_[pending_.size() - 1].key()) fail_unsorted();
      if (pending_.memory_bytes() >= step_bytes_) flush();
      pending_.add({record});
    }
    void finish();

   private:
    [[noreturn]] void fail_unsorted() const;
    void flush();

    Engine& engine_;
    std::lock_guard<std::mutex> no_backup_;
    std::unique_ptr<ExclusiveAccess> exclusive_;
    std::size_t step_bytes_;
    WriteList<Layout> pending_;
    std::vector<Write<Layout>> scratch_;
    std::uint64_t loaded_ = 0;
    bool finished_ = false;
  };

 private:
  Engine(const std::filesystem::path& dir, const Schema& schema, const Options& options,
         const Environment& environment);

  [[gnu::always_inline]] void require_within_limits(const typename Layout::Record& record) const {
    detail::require_within_limits<Layout>(record, [this] { return storage_.path().native(); });
  }
  [[gnu::always_inline]] void require_within_limits(Key key) const {
    require_within_limits(typename Layout::Record{key, {}});
  }

  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get_from(Participant& self, const LookupKey& lookup, Ref hint, Sink& sink) {
    return tree_.find(self, lookup, hint, [&](const Node& node, unsigned slot, Version seen) {
      return Layout::read_value(storage_.addresses(), node, slot, seen, sink);
    });
  }

  [[nodiscard, gnu::always_inline]] bool may_be_buffered(const LookupKey& lookup) const noexcept {
    return filter_ != nullptr && filter_->may_hold(lookup.hash());
  }
  [[nodiscard]] bool get_through_buffer(Key key, typename Layout::OwnedValue* value);
  bool write_through_buffer(Write<Layout> write, Condition<Layout> condition);
  template <class Direct>
  bool write_many(std::span<const Write<Layout>> writes, const Condition<Layout>& condition, const Direct& direct);
  void preserve(Key key);

  Storage storage_;
  Tree<Layout> tree_;
  std::unique_ptr<WriteBuffer<Layout>> buffer_;
  const KeyFilter* filter_ = nullptr;          // The buffer's.
  BackupScan<Layout>* backup_scan_ = nullptr;  // Changes only while writers are paused.
  std::mutex backing_up_;
};

}  // namespace pmtree::detail
