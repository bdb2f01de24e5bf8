#include "run/race.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "input/line_reader.hpp"
#include "run/disk_usage.hpp"
#include "scratch_dir.hpp"

namespace ycsb {
namespace {

void check_feasible(const Race& race, const Plan& plan) {
  for (const Engine& engine : race.engines) {
    if (plan.longest_key > engine.max_key_bytes) {
      throw InputError(fmt::format("{} takes keys of up to {} bytes, and one here has {}; leave it out of --engine",
                                   engine.name, engine.max_key_bytes, plan.longest_key));
    }
    // A mapped file on a full disk would end the process with SIGBUS.
    const std::uintmax_t free = std::filesystem::space(race.config.dir).available;
    if (engine.persistent && plan.payload_bytes() > free) {
      throw InputError(fmt::format("the records take {} MiB, and {} has {} MiB free; choose another --dir",
                                   plan.payload_bytes() >> 20, race.config.dir.string(), free >> 20));
    }
  }
}

/// Reading the clock drains the CPU's pipeline, which matters unless the operations wait for a disk anyway.
/// The stride is odd, to stay out of step with node sizes.
std::size_t sample_stride(const Race& race, const Phase& phase) {
  constexpr std::uint64_t kDensest = 61;
  constexpr std::uint64_t kEnoughSamples = 50'000;
  if (race.sample_every != 0) return race.sample_every;
  if (race.config.durability == pmtree::Durability::sync && phase.writes) return 1;
  return std::max(kDensest, phase.operations / phase.reads.batch / kEnoughSamples) | 1;
}

std::vector<Measurement> run_engine(const Race& race, const Plan& plan, const Engine& engine, std::size_t repeat) {
  const bench::ScratchDir scratch(race.config.dir);
  StoreConfig config = race.config;
  config.dir = scratch.path() / engine.name;
  std::vector<Measurement> measurements;
  std::string stage(engine.name);
  try {
    std::unique_ptr<Store> store = engine.open(config, plan);
    for (const Phase& phase : plan.phases) {
      stage = fmt::format("{} {}", engine.name, phase.name);
      const Progress progress(race.repeats > 1 ? fmt::format("{} ({}/{})", stage, repeat + 1, race.repeats) : stage);
      Measurement measurement = run_phase(*store, phase, sample_stride(race, phase), progress);

      // An engine that puts work off must finish it on the clock.
      const bool reopen = phase.writes && engine.persistent && syncs_files(config.durability);
      if (reopen) {
        const Clock::time_point before = Clock::now();
        store->sync_and_close();
        measurement.close_seconds = std::chrono::duration<double>(Clock::now() - before).count();
        measurement.seconds += measurement.close_seconds;
      }
      // Before the store is reopened, which would flush RocksDB's log off the clock.
      if (engine.persistent) measurement.disk_bytes = disk_usage(scratch.path());
      if (reopen) store = engine.open(config, plan);
      // An audit warms a reopened store. Between other phases it would do the first scan's work off the clock.
      if (reopen || &phase == &plan.phases.back()) store->audit(phase.after);
      measurement.used_bytes = store->used_bytes();
      measurements.push_back(measurement);
    }
  } catch (const WrongResult& error) {
    throw WrongResult(stage + ": " + error.what());
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(stage + ": " + error.what());
  }
  return measurements;
}

Measurement median_of(const std::vector<Measurement>& repeats) {
  Measurement median = repeats.front();
  const auto take_median = [&](auto figure) {
    std::vector<std::remove_cvref_t<decltype(figure(median))>> values;
    values.reserve(repeats.size());
    for (const Measurement& repeat : repeats) values.push_back(figure(repeat));
    std::ranges::sort(values);
    figure(median) = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  };
  take_median([](auto& m) -> auto& { return m.seconds; });
  take_median([](auto& m) -> auto& { return m.close_seconds; });
  take_median([](auto& m) -> auto& { return m.disk_bytes; });
  take_median([](auto& m) -> auto& { return m.used_bytes; });
  for (std::size_t i = 0; i < kPercentiles.size(); ++i) {
    take_median([i](auto& m) -> auto& { return m.latency.nanoseconds[i]; });
    for (std::size_t kind = 0; kind < kKinds; ++kind) {
      take_median([i, kind](auto& m) -> auto& { return m.latency_by_kind[kind].nanoseconds[i]; });
    }
  }
  return median;
}

}  // namespace

Results run_race(const Race& race, const Plan& plan) {
  check_feasible(race, plan);
  Results results(plan.phases.size(), std::vector<Result>(race.engines.size()));
  for (std::size_t repeat = 0; repeat < race.repeats; ++repeat) {
    for (std::size_t engine = 0; engine < race.engines.size(); ++engine) {
      const std::vector<Measurement> measurements = run_engine(race, plan, race.engines[engine], repeat);
      for (std::size_t phase = 0; phase < results.size(); ++phase) {
        results[phase][engine].repeats.push_back(measurements[phase]);
        // With one thread there is one right answer, so this catches a scan that skips a record.
        if (plan.threads == 1 && measurements[phase].scan_digest != results[phase][0].repeats[0].scan_digest) {
          throw WrongResult(fmt::format("{}: the scans of {} and {} returned different records",
                                        plan.phases[phase].name, race.engines[0].name, race.engines[engine].name));
        }
      }
    }
  }
  for (std::vector<Result>& row : results) {
    for (Result& result : row) result.median = median_of(result.repeats);
  }
  return results;
}

}  // namespace ycsb
