// An open index, whatever its types: the store, the tree, and what spans them.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <span>

#include "pmtree/detail/engine/write_list.hpp"
#include "pmtree/detail/tree/scanner.hpp"

namespace pmtree::detail {

template <class Layout>
class Snapshot;

template <class Layout>
class Engine {
 public:
  using Key = typename Layout::Key;
  using Needle = typename Layout::Needle;
  using Node = typename Layout::Node;

  /// How many lookups `get_group` overlaps.
  static constexpr std::size_t kGroup = 16;

  [[nodiscard]] static std::unique_ptr<Engine> open(const std::filesystem::path& dir, const Schema& schema,
                                                    const Options& options, const Environment& environment);
  /// Without `close`, destroying it leaves the files as a crash would.
  ~Engine();
  void close();

  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get(Key key, Sink& sink) {
    require_within_limits(key);
    Participant& self = store_.participants().self();
    const Needle needle(key);
    const Epochs::Pin pin(store_.epochs(), self);
    return get_from(self, needle, tree_.hint(needle), sink);
  }

  [[nodiscard, gnu::always_inline]] bool contains(Key key) {
    require_within_limits(key);
    Participant& self = store_.participants().self();
    const Needle needle(key);
    const Epochs::Pin pin(store_.epochs(), self);
    return tree_.find(self, needle, tree_.hint(needle),
                      [](const Node& node, unsigned, Version seen) { return node.lock.validate(seen); });
  }

  /// Looks up at most `kGroup` keys, starting every cache miss before it waits for any. Calls `found(index, sink)`.
  template <class Sink, class Found>
  void get_group(std::span<const Needle> needles, const Found& found) {
    Participant& self = store_.participants().self();
    const Epochs::Pin pin(store_.epochs(), self);
    std::array<Ref, kGroup> hints;
    for (std::size_t at = 0; at < needles.size(); ++at) {
      require_within_limits(needles[at].key());
      hints[at] = tree_.hint(needles[at]);
    }
    if constexpr (!Layout::kFixedSize) {
      for (std::size_t at = 0; at < needles.size(); ++at)
        Layout::prefetch_record(tree_.node_at(hints[at]), needles[at]);
    }
    for (std::size_t at = 0; at < needles.size(); ++at) {
      if (Sink sink; get_from(self, needles[at], hints[at], sink)) found(at, sink);
    }
  }

  [[gnu::always_inline]] bool write(const Write<Layout>& write, const Condition<Layout>& condition = {}) {
    require_within_limits(write.record);
    Participant& self = store_.participants().self();
    const WriteGate::Pass pass(store_.gate(), self);
    if (snapshot_ != nullptr) [[unlikely]] {
      preserve(write.key());
    }
    return tree_.write(self, write, condition);
  }

  void apply(const WriteList<Layout>& batch);
  std::size_t erase_range(Key from, Key to);

  [[nodiscard]] std::uint64_t size();
  [[nodiscard]] Durability durability() const noexcept { return store_.persistence().mode(); }
  void sync();
  void backup(const std::filesystem::path& new_dir);
  [[nodiscard]] Stats stats();
  [[nodiscard]] CheckReport check();

  [[nodiscard]] Store& store() noexcept { return store_; }
  [[nodiscard]] Tree<Layout>& tree() noexcept { return tree_; }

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
    WriteGate::Pause pause_;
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
    detail::require_within_limits<Layout>(record, [this] { return store_.path().native(); });
  }
  [[gnu::always_inline]] void require_within_limits(Key key) const {
    require_within_limits(typename Layout::Record{key, {}});
  }

  template <class Sink>
  [[nodiscard, gnu::always_inline]] bool get_from(Participant& self, const Needle& needle, Ref hint, Sink& sink) {
    return tree_.find(self, needle, hint, [&](const Node& node, unsigned slot, Version seen) {
      return Layout::read_value(store_.addresses(), node, slot, seen, sink);
    });
  }

  void preserve(Key key);

  Store store_;
  Tree<Layout> tree_;
  Snapshot<Layout>* snapshot_ = nullptr;  // Changes only while writers are paused.
  std::mutex backing_up_;
};

}  // namespace pmtree::detail
