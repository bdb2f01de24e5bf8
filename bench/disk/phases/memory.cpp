// The DRAM that a store takes when it is ten times as large as `--records` says. The page cache does not count.

#include <fstream>
#include <thread>

#include "engines/pmtree.hpp"
#include "measuring.hpp"
#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"

namespace disk {
namespace {

constexpr std::size_t kTimesLarger = 10;
constexpr std::size_t kBatch = 1000;

std::int64_t anonymous_bytes() {
  std::ifstream status("/proc/self/status");
  std::int64_t kib = 0;
  for (std::string word; status >> word && word != "RssAnon:";) {
  }
  bench::require(!!(status >> kib), "cannot read RssAnon in /proc/self/status");
  return kib << 10;
}

/// The most that the process holds during `work`.
template <class Work>
std::int64_t peak_during(const Work& work) {
  std::int64_t peak = anonymous_bytes();
  {
    const std::jthread sampler([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
        peak = std::max(peak, anonymous_bytes());
      }
    });
    work();
  }
  return std::max(peak, anonymous_bytes());
}

}  // namespace

void run_memory(const Trial& trial) {
  if (!trial.wants_of_pmtree("dram")) return;
  const bench::ScratchDir dir(trial.settings.dir);
  const std::size_t count = kTimesLarger * trial.keys.size();
  const Keys added = trial.keys.first(trial.keys.size() / kTimesLarger + 1);
  const std::int64_t before = anonymous_bytes();
  const auto measure = [&](const std::string& row, const auto& work) {
    trial.report("dram/" + row, static_cast<double>(peak_during(work) - before), Unit::bytes);
  };

  std::unique_ptr<Store> store = trial.open(dir.path());
  measure("load", [&] {
    std::vector<Key> keys;
    for (std::size_t done = 0; done < count; bench::throw_if_signalled()) {
      for (keys.clear(); keys.size() < kBatch && done < count;)
        keys.push_back(Key::ordered(INT64_MAX / count * done++));
      store->put_batch(keys, trial.values, Order::ascending);
    }
  });
  measure("put", [&] {
    for (const Key& key : added) store->put(key.view(), trial.values.of(key.view()));
    store->sync_and_close();
  });
  measure("read", [&] {
    store = trial.open(dir.path());
    for (const Key& key : added) expect_get(*store, key.view(), trial.values);
    audit(*store, count + added.size(), trial.values);
    store->sync_and_close();
  });
  measure("check", [&] { bench::require(open_index(dir.path()).check().ok(), "the store fails its check"); });
}

}  // namespace disk
