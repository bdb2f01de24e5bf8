#include "pmtree/detail/engine/engine.hpp"

#include <algorithm>

#include "pmtree/detail/buffer/log_file.hpp"
#include "pmtree/detail/buffer/log_replay.hpp"
#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/engine/backup_scan.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/staged_copy.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

bool wants_buffer(const Storage& storage, const Options& options) {
  return options.write_buffer.value_or(storage.persistence().syncs_files());
}

}  // namespace

template <NodeLayout Layout>
class Engine<Layout>::ExclusiveAccess {
 public:
  explicit ExclusiveAccess(Engine& engine) : pause_(engine.storage_.gate()) {
    if (engine.buffer_ != nullptr) bypass_.emplace(*engine.buffer_);
  }

 private:
  WriteGate::Pause pause_;
  std::optional<typename WriteBuffer<Layout>::Bypass> bypass_;
};

template <NodeLayout Layout>
std::unique_ptr<Engine<Layout>> Engine<Layout>::open(const fs::path& dir, const Schema& schema, const Options& options,
                                                     const Environment& environment) {
  check_buffer_options(dir, options);
  return reporting_memory(dir, [&] { return std::unique_ptr<Engine>(new Engine(dir, schema, options, environment)); });
}

template <NodeLayout Layout>
Engine<Layout>::Engine(const fs::path& dir, const Schema& schema, const Options& options,
                       const Environment& environment)
    : storage_(dir, schema, options, environment, &LogFile::recover), tree_(storage_) {
  replay_write_log(tree_);
  if (wants_buffer(storage_, options)) {
    buffer_ = std::make_unique<WriteBuffer<Layout>>(tree_, options);
    filter_ = &buffer_->filter();
  } else {
    storage_.pools().set_aside(0);  // A log that was replayed has gone.
    if (environment.split_early) tree_.start_splitting_early();
  }
}

template <NodeLayout Layout>
Engine<Layout>::~Engine() = default;

template <NodeLayout Layout>
void Engine<Layout>::close() {
  reporting_memory(storage_.path(), [&] {
    if (buffer_ != nullptr) buffer_->close();
    tree_.close();
    storage_.close();
  });
}

template <NodeLayout Layout>
void Engine<Layout>::preserve(Key key) {
  reporting_memory(storage_.path(), [&] { backup_scan_->preserve(key); });
}

template <NodeLayout Layout>
bool Engine<Layout>::get_through_buffer(Key key, typename Layout::OwnedValue* value) {
  return reporting_memory(storage_.path(), [&] {
    const LookupKey lookup(key);
    if (const std::optional<bool> present = buffer_->get(lookup, value)) return *present;
    Participant& self = storage_.participants().self();
    const Epochs::Pin pin(storage_.epochs(), self);
    if (value == nullptr) return tree_.contains(self, lookup, tree_.hint(lookup));
    OwnedSink<Layout> sink;
    const bool found = get_from(self, lookup, tree_.hint(lookup), sink);
    *value = sink.result();
    return found;
  });
}

/// Through the buffer if there is one and it takes them; otherwise `direct(self)` writes to the tree.
template <NodeLayout Layout>
template <class Direct>
bool Engine<Layout>::write_many(std::span<const Write<Layout>> writes, const Condition<Layout>& condition,
                                const Direct& direct) {
  Participant& self = storage_.participants().self();
  const auto preserve_all = [&] {
    if (backup_scan_ == nullptr) return;
    for (const Write<Layout>& write : writes) backup_scan_->preserve(write.key());
  };
  {
    const WriteGate::Pass pass(storage_.gate(), self);
    preserve_all();
    if (buffer_ == nullptr) return direct(self);
    if (const std::optional<bool> written = buffer_->write(self, writes, condition)) return *written;
  }
  const ExclusiveAccess exclusive(*this);
  preserve_all();
  return direct(self);
}

template <NodeLayout Layout>
bool Engine<Layout>::write_through_buffer(Write<Layout> write, Condition<Layout> condition) {
  return reporting_memory(storage_.path(), [&] {
    return write_many({&write, 1}, condition, [&](Participant& self) { return tree_.write(self, write, condition); });
  });
}

template <NodeLayout Layout>
void Engine<Layout>::apply(const WriteList<Layout>& batch) {
  if (batch.size() == 0) return;
  reporting_memory(storage_.path(), [&] {
    std::vector<Write<Layout>> writes(batch.size());
    for (std::size_t index = 0; index < batch.size(); ++index) writes[index] = batch[index];
    keep_last_writes(writes);
    write_many(writes, {}, [&](Participant& self) {
      tree_.apply(self, writes);
      return true;
    });
  });
}

template <NodeLayout Layout>
std::size_t Engine<Layout>::erase_range(Key from, Key to) {
  require_within_limits(from);
  require_within_limits(to);
  if (from >= to) return 0;
  return reporting_memory(storage_.path(), [&] {
    Participant& self = storage_.participants().self();
    std::optional<WriteGate::Pass> pass;
    std::optional<ExclusiveAccess> exclusive;
    if (buffer_ != nullptr) {
      exclusive.emplace(*this);
    } else {
      pass.emplace(storage_.gate(), self);
    }
    if (backup_scan_ != nullptr) {
      // A key that this misses is being inserted just now, and its writer has preserved it.
      TreeScanner<Layout> scanner(tree_);
      for (auto page = scanner.seek({Direction::forward, from}, kSlots); !page.empty() && page.front().key < to;
           page = scanner.more(kSlots)) {
        for (const auto& record : page) backup_scan_->preserve(record.key);
      }
    }
    return tree_.erase_range(self, from, to);
  });
}

template <NodeLayout Layout>
std::uint64_t Engine<Layout>::size() {
  if (const std::optional<std::uint64_t> counted = storage_.entries()) return *counted;
  Participant& self = storage_.participants().self();
  const ExclusiveAccess exclusive(*this);
  if (!storage_.entries()) storage_.set_entries(tree_.count_entries(self));
  return *storage_.entries();
}

template <NodeLayout Layout>
void Engine<Layout>::sync() {
  if (buffer_ != nullptr) buffer_->sync();
  storage_.sync();
}

template <NodeLayout Layout>
void Engine<Layout>::backup(const fs::path& new_dir) {
  reporting_memory(storage_.path(), [&] {
    PoolSet& pools = storage_.pools();
    StagedCopy staged(new_dir, pools.directory().folder(), pools.file_access(), storage_.environment().probe);
    storage_.require_undamaged();
    const std::unique_ptr<Engine> copy =
        open(staged.path(), storage_.schema(), StagedCopy::options(), storage_.environment());
    {
      const std::lock_guard one_at_a_time(backing_up_);
      BackupScan<Layout> scan(*this);
      const auto watch = [this](BackupScan<Layout>* watched) {
        const WriteGate::Pause pause(storage_.gate());
        backup_scan_ = watched;
      };
      Loader loader(*copy);
      watch(&scan);
      const AtExit unwatch([&] { watch(nullptr); });
      scan.for_each([&](const auto& record) { loader.add(record); });
      loader.finish();
    }
    copy->close();
    staged.publish();
  });
}

template <NodeLayout Layout>
Stats Engine<Layout>::stats() {
  return reporting_memory(storage_.path(), [&] {
    Stats stats = storage_.stats();
    stats.entries = size();
    stats.fill = std::min(1.0, static_cast<double>(stats.entries) / static_cast<double>(stats.nodes * kSlots));
    stats.updater_lag = tree_.updater_lag();
    if (buffer_ != nullptr) buffer_->report(stats);
    return stats;
  });
}

template <NodeLayout Layout>
CheckReport Engine<Layout>::check() {
  return reporting_memory(storage_.path(), [&] {
    if (storage_.health().failed()) {  // Nothing can be drained, and the audit says why.
      const WriteGate::Pause pause(storage_.gate());
      return tree_.check();
    }
    const ExclusiveAccess exclusive(*this);
    return tree_.check();
  });
}

template <NodeLayout Layout>
Engine<Layout>::Loader::Loader(Engine& engine)
    : engine_(engine),
      no_backup_(engine.backing_up_),
      exclusive_(reporting_memory(engine.storage_.path(), [&] { return std::make_unique<ExclusiveAccess>(engine); })),
      step_bytes_(engine.storage_.environment().bulk_step_bytes *
                  (engine.storage_.persistence().syncs_files() ? 32 : 1)) {
  if (!TreeScanner<Layout>(engine.tree_).seek({}, 1).empty()) {
    fail(Errc::invalid_argument, engine.storage_.path(), "bulk_load needs an empty index",
         "use a Batch, or a new store");
  }
  engine.storage_.set_entries(0);
}

template <NodeLayout Layout>
Engine<Layout>::Loader::~Loader() {
  try {
    if (!finished_ && loaded_ != 0)
      engine_.tree_.erase_range(engine_.storage_.participants().self(), Key(), std::nullopt);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a sorted prefix remains, as after a crash.
  }
}

template <NodeLayout Layout>
void Engine<Layout>::Loader::flush() {
  engine_.tree_.apply(engine_.storage_.participants().self(), pending_.view(scratch_));
  loaded_ += pending_.size();
  pending_.clear();
}

template <NodeLayout Layout>
void Engine<Layout>::Loader::finish() {
  flush();
  finished_ = true;
}

template <NodeLayout Layout>
void Engine<Layout>::Loader::fail_unsorted() const {
  fail(Errc::invalid_argument, engine_.storage_.path(),
       "bulk_load's key at position " + std::to_string(loaded_ + pending_.size()) +
           " is not greater than the one before",
       "sort the input and remove repeated keys");
}

}  // namespace pmtree::detail
