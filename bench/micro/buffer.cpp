// The write buffer against no buffer: inserts in `adr`, and gets on a disk.
#include <pmtree/index.hpp>

#include "micro.hpp"

namespace micro {
namespace {

using pmtree::detail::open_index;

struct Buffering {
  const char* name;
  bool on;
  bool multiple_split;
};

/// Small enough that the inserts fill it several times.
constexpr std::uint64_t kBufferBytes = std::uint64_t{16} << 20;
constexpr std::uint64_t kInserts = 2'000'000;

/// If skewed, four keys in five fall into the first fifth of the range.
std::uint64_t key_of(std::uint64_t number, bool skewed) {
  const std::uint64_t fifth = random_key(number) / 5;
  if (!skewed) return random_key(number);
  return pick(number, 5) != 0 ? fifth : UINT64_MAX / 5 + 4 * fifth;
}

auto open_buffered(const bench::ScratchDir& scratch, const Buffering& buffering, TrafficCounter* traffic) {
  pmtree::Options options = emulated();
  options.write_buffer = buffering.on;
  options.write_buffer_bytes = std::max<std::uint64_t>(scaled(kBufferBytes), 64 << 10);
  return open_index<std::uint64_t, std::uint64_t>(scratch.path(), options,
                                                  {.probe = traffic, .multiple_split = buffering.multiple_split});
}

void time_inserts(State& state, const Buffering& buffering, bool skewed) {
  constexpr std::uint64_t kSampleEvery = 13;
  const bench::ScratchDir scratch(settings().memory_dir);
  auto index = open_buffered(scratch, buffering, nullptr);
  const std::uint64_t count = scaled(kInserts);
  std::vector<double> latencies(count / kSampleEvery + 1);
  for ([[maybe_unused]] auto iteration : state) {
    for (std::uint64_t number = 0; number < count; ++number) {
      const bool sampled = number % kSampleEvery == 0;
      const Clock::time_point start = sampled ? Clock::now() : Clock::time_point();
      index.put(key_of(number, skewed), number);
      if (sampled) latencies[number / kSampleEvery] = nanoseconds_since(start);
    }
    index.close();
  }
  state.counters["keys"] = static_cast<double>(count);
  for (const auto& [name, share] : {std::pair("p50", 0.5), {"p99", 0.99}, {"p99.9", 0.999}, {"p99.99", 0.9999}}) {
    state.counters[name] = quantile(latencies, share);
  }
}

void watch_inserts(State& state, const Buffering& buffering, bool skewed) {
  constexpr std::uint64_t kLogSamples = 25;
  const bench::ScratchDir scratch(settings().memory_dir);
  TrafficCounter traffic;
  auto index = open_buffered(scratch, buffering, &traffic);
  traffic.reset();
  std::uint64_t number = 0;
  for ([[maybe_unused]] auto iteration : state) {
    for (std::uint64_t sample = 1; sample <= kLogSamples; ++sample) {
      for (; number < scaled(kInserts) * sample / kLogSamples; ++number) index.put(key_of(number, skewed), number);
      if (buffering.on) state.counters["log@" + std::to_string(number)] = static_cast<double>(index.stats().log_bytes);
    }
    index.close();
  }
  traffic.report(state, "", number);
}

/// Gets on one store: without the buffer, with an empty one, and just after a tenth of the keys changed.
void compare_gets(State& state) {
  using Strings = pmtree::Index<std::string, std::string>;
  const bench::ScratchDir scratch(settings().disk_dir);
  const std::uint64_t count = scaled(kInserts);
  const std::string value(32, 'v');
  std::vector<std::string> wanted;
  wanted.reserve(count / 2);
  for (std::uint64_t step = 0; step < count / 2; ++step) wanted.push_back(string_key(pick(step, count)));
  {
    auto index = Strings::open(scratch.path(), {.durability = pmtree::Durability::process});
    for (std::uint64_t number = 0; number < count; ++number) index.put(string_key(number), value);
    index.close();
  }

  const auto time_gets = [&](const Strings& index) {
    const Clock::time_point start = Clock::now();
    for (const std::string& key : wanted) require(index.get(key) == value, "a get gave the wrong value");
    return nanoseconds_since(start) / static_cast<double>(wanted.size());
  };
  const auto open_and_warm = [&](bool buffered) {
    const auto mode = buffered ? pmtree::Durability::deferred : pmtree::Durability::sync;
    auto index = Strings::open(scratch.path(), {.durability = mode, .write_buffer = buffered});
    time_gets(index);
    return index;
  };
  std::vector<double> off;
  std::vector<double> empty;
  std::vector<double> holding;
  for ([[maybe_unused]] auto iteration : state) {
    off.push_back(time_gets(open_and_warm(false)));
    auto index = open_and_warm(true);
    empty.push_back(time_gets(index));
    for (std::uint64_t number = 0; number < count / 10; ++number) index.put(string_key(number), value);
    holding.push_back(time_gets(index));
    state.counters["buffer_bytes_after"] = static_cast<double>(index.stats().buffer_bytes);
  }
  state.counters["off_ns"] = quantile(off, 0.5);
  state.counters["empty_ns"] = quantile(empty, 0.5);
  state.counters["holding_ns"] = quantile(holding, 0.5);
}

}  // namespace

void add_buffer_benchmarks() {
  for (const bool skewed : {false, true}) {
    for (const Buffering& buffering :
         {Buffering{"off", false, true}, {"multiple split", true, true}, {"double split", true, false}}) {
      const std::string name = std::string(skewed ? "/80-20/" : "/uniform/") + buffering.name;
      add("buffer" + name, 1, [=](State& state) { time_inserts(state, buffering, skewed); });
      add("buffer traffic" + name, 1, [=](State& state) { watch_inserts(state, buffering, skewed); });
    }
  }
  add("buffered gets", 3, compare_gets);
}

}  // namespace micro
