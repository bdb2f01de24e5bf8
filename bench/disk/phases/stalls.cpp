// Writers that may hold each other up.

#include <fmt/core.h>

#include <future>

#include "engines/pmtree.hpp"
#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"
#include "ycsb/engines/store.hpp"

namespace disk {
namespace {

struct Stint {
  std::size_t puts = 0;
  double worst = 0;
};

/// Puts the keys in turn, until they or the time run out.
template <class Target>
Stint put_for_a_time(const Trial& trial, Target& target, Keys keys) {
  Stopwatch watch;
  std::size_t puts = 0;
  for (; puts < keys.size() && watch.lapped() < trial.settings.seconds; ++puts, watch.lap()) {
    target.put(keys[puts].view(), trial.values.of(keys[puts].view()));
  }
  return {puts, watch.longest_lap()};
}

void time_writers(const Trial& trial, std::size_t writers) {
  const bench::ScratchDir dir(trial.settings.dir);
  const auto store = trial.open(dir.path());
  const Stopwatch watch;
  std::vector<std::future<Stint>> threads;
  for (std::size_t i = 0; i < writers; ++i) {
    const std::size_t first = trial.keys.size() * i / writers;
    const Keys keys = trial.keys.subspan(first, trial.keys.size() * (i + 1) / writers - first);
    threads.push_back(std::async(std::launch::async, [&, keys] { return put_for_a_time(trial, *store, keys); }));
  }
  Stint all;
  for (std::future<Stint>& thread : threads) {
    const Stint stint = thread.get();
    all = {all.puts + stint.puts, std::max(all.worst, stint.worst)};
  }
  store->sync_and_close();
  const std::string row = fmt::format("writers/{}", writers);
  trial.report_rate(row, all.puts, watch.elapsed());
  trial.report(row + "/worst", all.worst, Unit::seconds);
  audit(*trial.open(dir.path()), all.puts, trial.values);
}

void erase_range(Index& index, std::string_view from, std::string_view to, std::size_t expected) {
  const std::size_t erased = index.erase_range(from, to);
  if (erased != expected) throw ycsb::WrongResult(fmt::format("a range of {} keys lost {}", expected, erased));
}

/// One thread puts the trial's records. Twenty times a second another puts a large value, erases a range that holds
/// that value, and erases an empty range among the first thread's keys.
void time_mixed(const Trial& trial) {
  constexpr std::chrono::milliseconds kPause(50);
  const Values large(600'000, 0);
  const bench::ScratchDir dir(trial.settings.dir);
  Index index = open_index(dir.path());
  auto small = std::async(std::launch::async, [&] { return put_for_a_time(trial, index, trial.keys); });
  double worst_put = 0;
  double worst_erase = 0;
  do {
    const Stopwatch putting;
    index.put("large/1", large.of({}));
    worst_put = std::max(worst_put, putting.elapsed());
    Stopwatch erasing;
    erase_range(index, "large/0", "large/9", 1);
    erasing.lap();
    erase_range(index, "user5a", "user5b", 0);
    erasing.lap();
    worst_erase = std::max(worst_erase, erasing.longest_lap());
  } while (small.wait_for(kPause) != std::future_status::ready);
  const Stint stint = small.get();
  index.close();
  trial.report("mixed/worst", stint.worst, Unit::seconds);
  trial.report("mixed/worst-large", worst_put, Unit::seconds);
  trial.report("mixed/worst-erase", worst_erase, Unit::seconds);
  audit(*trial.open(dir.path()), stint.puts, trial.values);
}

}  // namespace

void run_stalls(const Trial& trial) {
  if (trial.wants_of_pmtree("mixed")) time_mixed(trial);
  if (!trial.wants("writers")) return;
  for (const std::size_t writers : {1U, 4U, 8U, 16U}) time_writers(trial, writers);
}

}  // namespace disk
