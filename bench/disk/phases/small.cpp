// Stores of one record.

#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"
#include "ycsb/run/disk_usage.hpp"

namespace disk {
namespace {

/// Calls `step` with 0, 1, 2 and so on until the time is up.
template <class Step>
void time_steps(const Trial& trial, const std::string& row, const Step& step) {
  std::uint64_t count = 0;
  Stopwatch watch;
  for (; watch.lapped() < trial.settings.seconds; watch.lap()) step(count++);
  trial.report_rate(row, count, watch.lapped());
}

}  // namespace

void run_small(const Trial& trial) {
  if (!trial.wants_any({"create", "reopen"})) return;
  const std::string_view key = trial.keys.front().view();
  const Expectation expected{.data_bytes = data_bytes(trial.keys.first(1), trial.values)};
  // Deleting thousands of files would slow the next engine's creations.
  const bench::ScratchDir& parent = trial.kept_dirs.emplace_back(trial.settings.dir);
  const auto create = [&](const std::filesystem::path& dir) {
    std::filesystem::create_directory(dir);
    auto store = trial.engine.open(dir, expected);
    store->put(key, trial.values.of(key));
    return store;
  };

  const std::filesystem::path first = parent.path() / "first";
  const auto store = create(first);
  trial.report("one-record/open", static_cast<double>(ycsb::disk_usage(first)), Unit::bytes);
  store->sync_and_close();
  trial.report("one-record/closed", static_cast<double>(ycsb::disk_usage(first)), Unit::bytes);

  if (trial.wants("create")) {
    time_steps(trial, "create", [&](std::uint64_t n) { create(parent.path() / std::to_string(n))->sync_and_close(); });
  }
  if (trial.wants("reopen")) {
    time_steps(trial, "reopen",
               [&](std::uint64_t) { expect_get(*trial.engine.open(first, expected), key, trial.values); });
  }
}

}  // namespace disk
