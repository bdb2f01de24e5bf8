#include "run/phase_runner.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <latch>
#include <vector>

#include "signals.hpp"

namespace ycsb {
namespace {

struct Sample {
  float nanoseconds;
  Kind kind;
};

struct alignas(128) LaneRun {
  std::unique_ptr<Worker> worker;
  std::vector<Sample> samples;
  std::atomic<std::uint64_t> done = 0;
  Clock::time_point began;
  Clock::time_point ended;
};

/// Alternates one timed call with a stretch of `untimed` operations.
void run_lane(const Lane& lane, std::size_t untimed, const std::atomic<bool>& failed, LaneRun& run) {
  const Operation* const first = lane.operations.data();
  const Operation* const end = first + lane.operations.size();
  run.began = Clock::now();
  for (const Operation* op = first; op != end;) {
    const Kind kind = op->kind;
    const Clock::time_point before = Clock::now();
    op = run.worker->run(op, op + 1);
    run.samples.push_back({std::chrono::duration<float, std::nano>(Clock::now() - before).count(), kind});
    if (untimed > 0) op = run.worker->run(op, op + std::min(untimed, static_cast<std::size_t>(end - op)));
    run.done.store(static_cast<std::uint64_t>(op - first), std::memory_order_relaxed);
    if (failed.load(std::memory_order_relaxed) || bench::signalled.load(std::memory_order_relaxed)) break;
  }
  run.ended = Clock::now();
}

void run_lanes(const Phase& phase, std::size_t untimed, const Progress& progress, std::vector<LaneRun>& runs) {
  std::atomic<bool> failed = false;
  std::latch start(1);
  std::vector<std::future<void>> threads;
  threads.reserve(runs.size());
  const auto body = [&](std::size_t lane) {
    start.wait();
    try {
      run_lane(phase.lanes[lane], untimed, failed, runs[lane]);
    } catch (...) {
      failed = true;
      throw;
    }
  };
  try {
    for (std::size_t lane = 0; lane < runs.size(); ++lane)
      threads.push_back(std::async(std::launch::async, body, lane));
  } catch (...) {
    failed = true;
    start.count_down();
    throw;
  }
  start.count_down();

  for (std::future<void>& thread : threads) {
    while (thread.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
      std::uint64_t done = 0;
      for (const LaneRun& run : runs) done += run.done.load(std::memory_order_relaxed);
      progress.show(done, phase.operations);
    }
    thread.get();
  }
  bench::throw_if_signalled();
}

}  // namespace

Measurement run_phase(Store& store, const Phase& phase, std::size_t sample_every, const Progress& progress) {
  const std::size_t untimed = (sample_every - 1) * phase.reads.batch;
  std::vector<LaneRun> runs(phase.lanes.size());
  for (std::size_t lane = 0; lane < runs.size(); ++lane) {
    runs[lane].worker = store.worker(phase, phase.lanes[lane]);
    // Touches the pages now, not while the clock runs.
    runs[lane].samples.resize(phase.lanes[lane].operations.size() / (untimed + 1) + 1);
    runs[lane].samples.clear();
  }
  run_lanes(phase, untimed, progress, runs);

  Measurement measurement;
  Clock::time_point began = Clock::time_point::max();
  Clock::time_point ended = Clock::time_point::min();
  std::vector<float> all;
  std::array<std::vector<float>, kKinds> by_kind;
  for (const LaneRun& run : runs) {
    began = std::min(began, run.began);
    ended = std::max(ended, run.ended);
    measurement.scan_digest += run.worker->scan_digest();
    for (const Sample& sample : run.samples) {
      all.push_back(sample.nanoseconds);
      by_kind[static_cast<std::size_t>(sample.kind)].push_back(sample.nanoseconds);
    }
  }
  measurement.seconds = std::chrono::duration<double>(ended - began).count();
  measurement.latency = summarize(std::move(all));
  for (std::size_t kind = 0; kind < kKinds; ++kind)
    measurement.latency_by_kind[kind] = summarize(std::move(by_kind[kind]));
  return measurement;
}

}  // namespace ycsb
