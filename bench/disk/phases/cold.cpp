// Stores that are out of the page cache at the start of each phase. All but one are loaded in ascending order.
// Opening it is on the clock, since an engine may read ahead as it opens.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ranges>

#include "engines/pmtree.hpp"
#include "measuring.hpp"
#include "page_cache.hpp"
#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"
#include "ycsb/engines/store.hpp"

namespace disk {
namespace {

using Path = std::filesystem::path;

// Few enough that most find their record's page cold.
constexpr std::size_t kRecordsPerGet = 300;
constexpr std::size_t kRecordsPerPut = 100;

Stopwatch start_cold(const Trial& trial, const Path& dir) {
  if (!evict(dir)) trial.results.warn("The files stayed in the page cache, so the cold figures are warm.");
  return {};
}

void load_ascending(const Trial& trial, const Path& dir, Keys ascending) {
  auto store = trial.open(dir);
  Stopwatch watch;
  put_in_batches(*store, ascending, trial.values, Order::ascending, watch);
  finish_writing(trial, "ascending", *store, ascending.size(), watch);
  // What the load left in a log goes to its place now, and not in the first cold phase.
  store = trial.open(dir);
  store->settle();
  audit(*store, ascending.size(), trial.values);
  store->sync_and_close();
}

void time_gets(const Trial& trial, const Path& dir) {
  const Keys keys = trial.keys.first(trial.keys.size() / kRecordsPerGet + 1);
  Stopwatch watch = start_cold(trial, dir);
  const auto store = trial.open(dir, Access::cold_random);
  for (const Key& key : keys) {
    expect_get(*store, key.view(), trial.values);
    watch.lap();
  }
  trial.report_rate("cold-get", keys.size(), watch.lapped());
}

void time_scan(const Trial& trial, const std::string& row, const Path& dir) {
  Checker checker(trial.values, Checker::Depth::ends);
  const Stopwatch watch = start_cold(trial, dir);
  const auto store = trial.open(dir, Access::cold_scan);
  store->scan({}, kAllSteps, checker);
  trial.report_rate(row, checker.seen(), watch.elapsed());
  checker.expect_seen(trial.keys.size());
}

void time_puts(const Trial& trial, const Path& dir) {
  const std::vector<Key> keys = hashed_keys(trial.keys.size(), trial.keys.size() / kRecordsPerPut + 1);
  Stopwatch watch = start_cold(trial, dir);
  auto store = trial.open(dir, Access::cold_random);
  put_each(*store, keys, trial.values, watch);
  finish_writing(trial, "cold-put", *store, keys.size(), watch);
  store = trial.open(dir);
  for (const Key& key : keys) expect_get(*store, key.view(), trial.values);
}

/// Reports how fast `pass` gets through the bytes that the store has in use.
template <class Pass>
void time_whole_store(const Trial& trial, const std::string& row, const Path& dir, const Pass& pass) {
  const Stopwatch watch = start_cold(trial, dir);
  const Index index = open_index(dir);
  pass(index);
  const double seconds = watch.elapsed();
  trial.report(row, static_cast<double>(index.stats().used_bytes) / seconds, Unit::bytes_per_second);
}

Path tool_path() { return std::filesystem::read_symlink("/proc/self/exe").replace_filename("pmtree"); }

/// Throws the output away.
void dump(const Path& dir) {
  std::string tool = tool_path();
  std::string command = "dump";
  std::string store = std::filesystem::absolute(dir);
  const std::array<char*, 4> arguments = {tool.data(), command.data(), store.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, tool.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + tool);
  int status = 0;
  bench::require(waitpid(child, &status, 0) == child && status == 0, "the dump has failed");
}

void time_maintenance(const Trial& trial, const Path& dir) {
  const bench::ScratchDir spare(trial.settings.dir);
  const PlainFileSpeeds plain = plain_file_speeds(spare.path(), trial.data_bytes);
  trial.report("sequential-read", plain.read, Unit::bytes_per_second);
  trial.report("sequential-copy", plain.copy, Unit::bytes_per_second);
  if (trial.wants("cold-check")) {
    time_whole_store(trial, "cold-check", dir, [](const Index& index) {
      if (!index.check().ok()) throw ycsb::WrongResult("the store fails its check");
    });
  }
  if (trial.wants("cold-backup")) {
    const Path copy = spare.path() / "backup";
    time_whole_store(trial, "cold-backup", dir, [&](const Index& index) { index.backup(copy); });
    audit(*trial.open(copy), trial.keys.size(), trial.values);
  }
  if (trial.wants("cold-dump") && !std::filesystem::exists(tool_path())) {
    trial.results.warn("The tool was not built, so its dump is not measured.");
  } else if (trial.wants("cold-dump")) {
    const auto used_bytes = static_cast<double>(open_index(dir).stats().used_bytes);
    const Stopwatch watch = start_cold(trial, dir);
    dump(dir);
    trial.report("cold-dump", used_bytes / watch.elapsed(), Unit::bytes_per_second);
  }
}

void time_bulk_load(const Trial& trial, Keys ascending) {
  const bench::ScratchDir dir(trial.settings.dir);
  Index index = open_index(dir.path());
  const Stopwatch watch;
  index.bulk_load(ascending | std::views::transform(
                                  [&](const Key& key) { return std::pair(key.view(), trial.values.of(key.view())); }));
  index.close();
  trial.report_rate("bulk-load", ascending.size(), watch.elapsed());
  audit(*trial.open(dir.path()), ascending.size(), trial.values);
}

/// Neighbouring keys then lie anywhere in the files.
void time_scattered_scan(const Trial& trial) {
  const bench::ScratchDir dir(trial.settings.dir);
  auto store = trial.open(dir.path());
  Stopwatch untimed;
  put_in_batches(*store, trial.keys, trial.values, Order::random, untimed);
  store->sync_and_close();
  store = trial.open(dir.path());
  store->settle();
  store->sync_and_close();
  store.reset();
  time_scan(trial, "scattered-scan", dir.path());
}

}  // namespace

void run_cold(const Trial& trial) {
  if (trial.wants("scattered-scan")) time_scattered_scan(trial);
  const bool maintains =
      trial.wants_of_pmtree("cold-check") || trial.wants_of_pmtree("cold-backup") || trial.wants_of_pmtree("cold-dump");
  const bool loads = maintains || trial.wants_any({"ascending", "cold-get", "cold-scan", "cold-put"});
  if (!loads && !trial.wants_of_pmtree("bulk-load")) return;
  const std::vector<Key> ascending = sorted(trial.keys);
  if (trial.wants_of_pmtree("bulk-load")) time_bulk_load(trial, ascending);
  if (!loads) return;

  const bench::ScratchDir dir(trial.settings.dir);
  load_ascending(trial, dir.path(), ascending);
  if (trial.wants("cold-get")) time_gets(trial, dir.path());
  if (trial.wants("cold-scan")) time_scan(trial, "cold-scan", dir.path());
  if (maintains) time_maintenance(trial, dir.path());
  if (trial.wants("cold-put")) time_puts(trial, dir.path());
}

}  // namespace disk
