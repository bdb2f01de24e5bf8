#include "pmtree/detail/engine/engine.hpp"

#include <algorithm>

#include "buffer/log_file.hpp"
#include "buffer/log_replay.hpp"
#include "buffer/write_buffer.hpp"
#include "engine/snapshot.hpp"
#include "platform/at_exit.hpp"
#include "pmtree/detail/storage/failure.hpp"
#include "storage/pool_set.hpp"
#include "storage/staged_copy.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

bool wants_buffer(const Store& store, const Options& options) {
  return options.write_buffer.value_or(store.persistence().syncs_files());
}

}  // namespace

template <class Layout>
class Engine<Layout>::Alone {
 public:
  explicit Alone(Engine& engine) : pause_(engine.store_.gate()) {
    if (engine.buffer_ != nullptr) bypass_.emplace(*engine.buffer_);
  }

 private:
  WriteGate::Pause pause_;
  std::optional<typename WriteBuffer<Layout>::Bypass> bypass_;
};

template <class Layout>
std::unique_ptr<Engine<Layout>> Engine<Layout>::open(const fs::path& dir, const Schema& schema, const Options& options,
                                                     const Environment& environment) {
  check_buffer_options(dir, options);
  return reporting_memory(dir, [&] { return std::unique_ptr<Engine>(new Engine(dir, schema, options, environment)); });
}

template <class Layout>
Engine<Layout>::Engine(const fs::path& dir, const Schema& schema, const Options& options,
                       const Environment& environment)
    : store_(dir, schema, options, environment, &LogFile::recover), tree_(store_) {
  replay_write_log(tree_);
  if (wants_buffer(store_, options)) {
    buffer_ = std::make_unique<WriteBuffer<Layout>>(tree_, options);
    filter_ = &buffer_->filter();
  } else {
    store_.pools().set_aside(0);  // A log that was replayed has gone.
    if (environment.split_early) tree_.start_splitting_early();
  }
}

template <class Layout>
Engine<Layout>::~Engine() = default;

template <class Layout>
void Engine<Layout>::close() {
  reporting_memory(store_.path(), [&] {
    if (buffer_ != nullptr) buffer_->close();
    tree_.close();
    store_.close();
  });
}

template <class Layout>
void Engine<Layout>::preserve(Key key) {
  reporting_memory(store_.path(), [&] { snapshot_->preserve(key); });
}

template <class Layout>
bool Engine<Layout>::get_through_buffer(Key key, typename Layout::OwnedValue* value) {
  return reporting_memory(store_.path(), [&] {
    const Needle needle(key);
    if (const std::optional<bool> present = buffer_->get(needle, value)) return *present;
    Participant& self = store_.participants().self();
    const Epochs::Pin pin(store_.epochs(), self);
    if (value == nullptr) return tree_.contains(self, needle, tree_.hint(needle));
    OwnedSink<Layout> sink;
    const bool found = get_from(self, needle, tree_.hint(needle), sink);
    *value = sink.result();
    return found;
  });
}

/// Through the buffer if there is one and it takes them; otherwise `direct(self)` writes to the tree.
template <class Layout>
template <class Direct>
bool Engine<Layout>::write_many(std::span<const Write<Layout>> writes, const Condition<Layout>& condition,
                                const Direct& direct) {
  Participant& self = store_.participants().self();
  const auto preserve_all = [&] {
    if (snapshot_ == nullptr) return;
    for (const Write<Layout>& write : writes) snapshot_->preserve(write.key());
  };
  {
    const WriteGate::Pass pass(store_.gate(), self);
    preserve_all();
    if (buffer_ == nullptr) return direct(self);
    if (const std::optional<bool> written = buffer_->write(self, writes, condition)) return *written;
  }
  const Alone alone(*this);
  preserve_all();
  return direct(self);
}

template <class Layout>
bool Engine<Layout>::write_through_buffer(Write<Layout> write, Condition<Layout> condition) {
  return reporting_memory(store_.path(), [&] {
    return write_many({&write, 1}, condition, [&](Participant& self) { return tree_.write(self, write, condition); });
  });
}

template <class Layout>
void Engine<Layout>::apply(const WriteList<Layout>& batch) {
  if (batch.size() == 0) return;
  reporting_memory(store_.path(), [&] {
    std::vector<Write<Layout>> writes(batch.size());
    for (std::size_t index = 0; index < batch.size(); ++index) writes[index] = batch[index];
    keep_last_writes(writes);
    write_many(writes, {}, [&](Participant& self) {
      tree_.apply(self, writes);
      return true;
    });
  });
}

template <class Layout>
std::size_t Engine<Layout>::erase_range(Key from, Key to) {
  require_within_limits(from);
  require_within_limits(to);
  if (from >= to) return 0;
  return reporting_memory(store_.path(), [&] {
    Participant& self = store_.participants().self();
    std::optional<WriteGate::Pass> pass;
    std::optional<Alone> alone;
    if (buffer_ != nullptr) {
      alone.emplace(*this);
    } else {
      pass.emplace(store_.gate(), self);
    }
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
  const Alone alone(*this);
  if (!store_.entries()) store_.set_entries(tree_.count_entries(self));
  return *store_.entries();
}

template <class Layout>
void Engine<Layout>::sync() {
  if (buffer_ != nullptr) buffer_->sync();
  store_.sync();
}

template <class Layout>
void Engine<Layout>::backup(const fs::path& new_dir) {
  reporting_memory(store_.path(), [&] {
    PoolSet& pools = store_.pools();
    StagedCopy staged(new_dir, pools.directory().folder(), pools.file_access(), store_.environment().probe);
    store_.require_undamaged();
    const std::unique_ptr<Engine> copy =
        open(staged.path(), store_.schema(), StagedCopy::options(), store_.environment());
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
    if (buffer_ != nullptr) buffer_->report(stats);
    return stats;
  });
}

template <class Layout>
CheckReport Engine<Layout>::check() {
  return reporting_memory(store_.path(), [&] {
    if (store_.health().failed()) {  // Nothing can be drained, and the audit says why.
      const WriteGate::Pause pause(store_.gate());
      return tree_.check();
    }
    const Alone alone(*this);
    return tree_.check();
  });
}

template <class Layout>
Engine<Layout>::Loader::Loader(Engine& engine)
    : engine_(engine),
      no_backup_(engine.backing_up_),
      alone_(reporting_memory(engine.store_.path(), [&] { return std::make_unique<Alone>(engine); })),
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
