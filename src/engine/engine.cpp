#include "pmtree/detail/engine/engine.hpp"

#include <algorithm>

#include "engine/snapshot.hpp"
#include "platform/at_exit.hpp"
#include "pmtree/detail/storage/failure.hpp"
#include "storage/staged_copy.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

/// In key order, with only the last write to each key.
template <class Layout>
std::vector<Write<Layout>> last_writes(const WriteList<Layout>& batch) {
  std::vector<Write<Layout>> writes;
  writes.reserve(batch.size());
  for (std::size_t index = 0; index < batch.size(); ++index) writes.push_back(batch[index]);
  const auto not_before = [](const auto& a, const auto& b) { return a.key() >= b.key(); };
  if (std::adjacent_find(writes.begin(), writes.end(), not_before) == writes.end()) return writes;
  // Not std::stable_sort, which Clang 19 reports as deprecated in libstdc++ 12.
  std::vector<std::pair<typename Layout::Key, std::size_t>> order(writes.size());
  for (std::size_t index = 0; index < order.size(); ++index) order[index] = {writes[index].key(), ~index};
  std::sort(order.begin(), order.end());
  for (std::size_t index = 0; index < order.size(); ++index) writes[index] = batch[~order[index].second];
  writes.erase(std::unique(writes.begin(), writes.end(), not_before), writes.end());
  return writes;
}

}  // namespace

template <class Layout>
std::unique_ptr<Engine<Layout>> Engine<Layout>::open(const fs::path& dir, const Schema& schema, const Options& options,
                                                     const Environment& environment) {
  if (options.durability == Durability::deferred || options.write_buffer.value_or(false)) {
    fail(Errc::unsupported, dir, "there is no write buffer yet", "use another durability");
  }
  return reporting_memory(dir, [&] { return std::unique_ptr<Engine>(new Engine(dir, schema, options, environment)); });
}

template <class Layout>
Engine<Layout>::Engine(const fs::path& dir, const Schema& schema, const Options& options,
                       const Environment& environment)
    : store_(dir, schema, options, environment), tree_(store_) {}

template <class Layout>
Engine<Layout>::~Engine() = default;

template <class Layout>
void Engine<Layout>::close() {
  reporting_memory(store_.path(), [&] {
    tree_.close();
    store_.close();
  });
}

template <class Layout>
void Engine<Layout>::preserve(Key key) {
  reporting_memory(store_.path(), [&] { snapshot_->preserve(key); });
}

template <class Layout>
void Engine<Layout>::apply(const WriteList<Layout>& batch) {
  reporting_memory(store_.path(), [&] {
    const std::vector<Write<Layout>> writes = last_writes(batch);
    Participant& self = store_.participants().self();
    const WriteGate::Pass pass(store_.gate(), self);
    if (snapshot_ != nullptr) {
      for (const Write<Layout>& write : writes) snapshot_->preserve(write.key());
    }
    tree_.apply(self, writes);
  });
}

template <class Layout>
std::size_t Engine<Layout>::erase_range(Key from, Key to) {
  require_within_limits(from);
  require_within_limits(to);
  if (from >= to) return 0;
  return reporting_memory(store_.path(), [&] {
    Participant& self = store_.participants().self();
    const WriteGate::Pass pass(store_.gate(), self);
    if (snapshot_ != nullptr) {
      // A key that this misses is being inserted just now, and its writer has preserved it.
      Scanner<Layout> scanner(tree_);
      for (auto page = scanner.seek({Direction::forward, from}, kSlots); !page.empty() && page.front().key < to;
           page = scanner.more(kSlots)) {
        for (const auto& record : page) snapshot_->preserve(record.key);
      }
    }
    return tree_.erase_range(self, from, to);
  });
}

template <class Layout>
std::uint64_t Engine<Layout>::size() {
  if (const std::optional<std::uint64_t> counted = store_.entries()) return *counted;
  Participant& self = store_.participants().self();
  const WriteGate::Pause pause(store_.gate());
  if (!store_.entries()) store_.set_entries(tree_.count_entries(self));
  return *store_.entries();
}

template <class Layout>
void Engine<Layout>::sync() {
  store_.sync();
}

template <class Layout>
void Engine<Layout>::backup(const fs::path& new_dir) {
  reporting_memory(store_.path(), [&] {
    StagedCopy staged(new_dir);
    const std::unique_ptr<Engine> copy = open(staged.path(), store_.schema(), StagedCopy::options(), {});
    {
      const std::lock_guard one_at_a_time(backing_up_);
      Snapshot<Layout> snapshot(*this);
      const auto watch = [this](Snapshot<Layout>* watched) {
        const WriteGate::Pause pause(store_.gate());
        snapshot_ = watched;
      };
      Loader loader(*copy);
      watch(&snapshot);
      const AtExit unwatch([&] { watch(nullptr); });
      snapshot.for_each([&](const auto& record) { loader.add(record); });
      loader.finish();
    }
    copy->close();
    staged.publish();
  });
}

template <class Layout>
Stats Engine<Layout>::stats() {
  return reporting_memory(store_.path(), [&] {
    Stats stats = store_.stats();
    stats.entries = size();
    stats.fill = std::min(1.0, static_cast<double>(stats.entries) / static_cast<double>(stats.nodes * kSlots));
    stats.updater_lag = tree_.updater_lag();
    return stats;
  });
}

template <class Layout>
CheckReport Engine<Layout>::check() {
  return reporting_memory(store_.path(), [&] {
    const WriteGate::Pause pause(store_.gate());
    return tree_.check();
  });
}

template <class Layout>
Engine<Layout>::Loader::Loader(Engine& engine)
    : engine_(engine),
      no_backup_(engine.backing_up_),
      pause_(engine.store_.gate()),
      step_bytes_(engine.store_.environment().bulk_step_bytes * (engine.store_.persistence().syncs_files() ? 32 : 1)) {
  if (!Scanner<Layout>(engine.tree_).seek({}, 1).empty()) {
    fail(Errc::invalid_argument, engine.store_.path(), "bulk_load needs an empty index", "use a Batch, or a new store");
  }
  engine.store_.set_entries(0);
}

template <class Layout>
Engine<Layout>::Loader::~Loader() {
  try {
    if (!finished_ && loaded_ != 0)
      engine_.tree_.erase_range(engine_.store_.participants().self(), Key(), std::nullopt);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a sorted prefix remains, as after a crash.
  }
}

template <class Layout>
void Engine<Layout>::Loader::flush() {
  engine_.tree_.apply(engine_.store_.participants().self(), pending_.view(scratch_));
  loaded_ += pending_.size();
  pending_.clear();
}

template <class Layout>
void Engine<Layout>::Loader::finish() {
  flush();
  finished_ = true;
}

template <class Layout>
void Engine<Layout>::Loader::fail_unsorted() const {
  fail(Errc::invalid_argument, engine_.store_.path(),
       "bulk_load's key at position " + std::to_string(loaded_ + pending_.size()) +
           " is not greater than the one before",
       "sort the input and remove repeated keys");
}

template class Engine<WordLayout>;
template class Engine<PackedLayout>;

}  // namespace pmtree::detail
