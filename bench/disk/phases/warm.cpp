// Writes and reads of a store that fits in the page cache.

#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"
#include "ycsb/run/disk_usage.hpp"

namespace disk {
namespace {

constexpr std::size_t kSteps = 50;

/// Takes the store through `write` and a close, and measures its files.
template <class Write>
void time_writes(const Trial& trial, const std::string& row, const std::filesystem::path& dir, const Write& write) {
  const auto store = trial.open(dir);
  store->settle();
  Stopwatch watch;
  write(*store, watch);
  finish_writing(trial, row, *store, trial.keys.size(), watch);
  const auto on_disk = static_cast<double>(ycsb::disk_usage(dir));
  trial.report(row + "/disk", on_disk / static_cast<double>(trial.data_bytes), Unit::times_data);
}

/// Calls `read` on the keys in turn, round and round, until the time is up. Returns how often.
template <class Read>
std::uint64_t time_reads(const Trial& trial, const std::string& row, Keys keys, const Read& read) {
  constexpr std::size_t kReadsPerLap = 64;
  std::uint64_t count = 0;
  std::size_t next = 0;
  Stopwatch watch;
  for (; watch.lapped() < trial.settings.seconds; count += kReadsPerLap, watch.lap()) {
    for (std::size_t i = 0; i < kReadsPerLap; ++i) {
      read(keys[next].view());
      if (++next == keys.size()) next = 0;
    }
  }
  trial.report_rate(row, count, watch.lapped());
  return count;
}

void time_gets(const Trial& trial, Store& store) {
  Checker checker(trial.values, Checker::Depth::ends);
  checker.expect_seen(time_reads(trial, "get", shuffled(trial.keys, 1), [&](std::string_view key) {
    if (const auto value = store.get(key)) checker.see(key, *value);
  }));
}

void time_seeks(const Trial& trial, Store& store) {
  // Without the greatest keys, every seek has all its steps before it.
  const std::size_t steps = std::min(kSteps, trial.keys.size() - 1);
  std::vector<Key> starts(trial.keys.begin(), trial.keys.end());
  const auto greatest = starts.end() - static_cast<std::ptrdiff_t>(steps);
  std::ranges::nth_element(starts, greatest, {}, &Key::view);
  starts.erase(greatest, starts.end());

  Checker checker(trial.values, Checker::Depth::ends);
  const std::uint64_t seeks =
      time_reads(trial, "seek", shuffled(starts, 2), [&](std::string_view key) { store.scan(key, steps, checker); });
  checker.expect_seen(seeks * (steps + 1));
}

/// The audit also maps the store's pages and fills its caches.
std::unique_ptr<Store> open_and_audit(const Trial& trial, const std::filesystem::path& dir, const Values& values) {
  auto store = trial.open(dir);
  store->settle();
  audit(*store, trial.keys.size(), values);
  return store;
}

void run_on_one_load(const Trial& trial) {
  const bench::ScratchDir dir(trial.settings.dir);
  time_writes(trial, "put", dir.path(),
              [&](Store& store, Stopwatch& watch) { put_each(store, trial.keys, trial.values, watch); });
  const auto loaded = open_and_audit(trial, dir.path(), trial.values);
  if (trial.wants("get")) time_gets(trial, *loaded);
  if (trial.wants("seek")) time_seeks(trial, *loaded);
  loaded->sync_and_close();
  if (!trial.wants("overwrite")) return;

  const std::vector<Key> keys = shuffled(trial.keys, 3);
  const Values values(trial.values.bytes(), 1);
  time_writes(trial, "overwrite", dir.path(),
              [&](Store& store, Stopwatch& watch) { put_each(store, keys, values, watch); });
  audit(*trial.open(dir.path()), keys.size(), values);
}

void run_batches(const Trial& trial) {
  const bench::ScratchDir dir(trial.settings.dir);
  time_writes(trial, "batch", dir.path(), [&](Store& store, Stopwatch& watch) {
    put_in_batches(store, trial.keys, trial.values, Order::random, watch);
  });
  audit(*trial.open(dir.path()), trial.keys.size(), trial.values);
}

}  // namespace

void run_warm(const Trial& trial) {
  if (trial.wants_any({"put", "get", "seek", "overwrite"})) run_on_one_load(trial);
  if (trial.wants("batch")) run_batches(trial);
}

}  // namespace disk
