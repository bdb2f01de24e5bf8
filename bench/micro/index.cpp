// The whole index without its write buffer: modes, ART updates, media traffic, loading, growing and reopening.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <pmtree/index.hpp>
#include <ranges>

#include "micro.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace micro {
namespace {

using pmtree::Durability;
using pmtree::detail::engine_of;
using pmtree::detail::open_index;
using Numbers = pmtree::Index<std::uint64_t, std::uint64_t>;
using KeyOf = std::uint64_t (*)(std::uint64_t);

std::uint64_t same_key(std::uint64_t number) { return number; }
constexpr std::array<std::pair<const char*, KeyOf>, 2> kOrders = {{{"random", random_key}, {"ascending", same_key}}};

/// Overwrites, so that the pages have been touched and the store does not grow.
void overwrite_records(State& state, Durability mode, std::size_t bytes) {
  const bench::ScratchDir scratch(settings().memory_dir);
  auto index = pmtree::Index<std::uint64_t, std::string>::open(scratch.path(), emulated(mode));
  const std::string value(bytes, 'v');
  const auto count = static_cast<std::uint64_t>(state.max_iterations) / 2;
  for (std::uint64_t number = 0; number < count; ++number) index.put(random_key(number), value);
  std::uint64_t step = 0;
  for ([[maybe_unused]] auto iteration : state) index.put(random_key(pick(step++, count)), value);
}

void add_modes() {
  // `process` runs the same instructions as `eadr`, less the write-back of large blocks.
  for (const auto& [name, mode] :
       {std::pair("adr", Durability::adr), {"plain eadr", Durability::process}, {"adaptive eadr", Durability::eadr}}) {
    for (const std::size_t bytes : {16U, 64U, 256U, 1024U, 4096U, 16384U}) {
      add(std::string("mode/") + name + "/" + std::to_string(bytes), scaled((64U << 20) / (bytes + 512)),
          [durability = mode, bytes](State& state) { overwrite_records(state, durability, bytes); });
    }
  }
}

void insert_counting_hops(State& state, KeyOf key_of, const pmtree::detail::Environment& environment) {
  const bench::ScratchDir scratch(settings().memory_dir);
  auto index = open_index<std::uint64_t, std::uint64_t>(scratch.path(), emulated(), environment);
  auto& engine = engine_of(index);
  const auto& hops = engine.storage().participants().self().hops;
  std::array<std::uint64_t, 6> inserts_by_hops = {};
  // Both kinds are timed in a store that need not grow, since only one has a thread to do that.
  const auto count = static_cast<std::uint64_t>(state.max_iterations);
  for (std::uint64_t number = 0; number < count; ++number) index.put(key_of(number), number);
  index.erase_range(0, UINT64_MAX);
  engine.tree().forest().updater().catch_up();
  engine.storage().reclaim();

  std::uint64_t number = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const std::uint64_t before = hops.read();
    index.put(key_of(number), number);
    if (!environment.background && engine.tree().forest().updater().log().own_lag() != 0)
      engine.tree().forest().updater().catch_up();
    ++inserts_by_hops[std::min(hops.read() - before, inserts_by_hops.size() - 1)];
    ++number;
  }
  for (std::size_t at = 0; at < inserts_by_hops.size(); ++at) {
    state.counters["hops" + std::to_string(at)] = static_cast<double>(inserts_by_hops[at]) / static_cast<double>(count);
  }
}

void add_art_updates() {
  for (const auto& [order, key_of] : kOrders) {
    for (const bool background : {true, false}) {
      add(std::string("art/") + order + (background ? "/asynchronous" : "/synchronous"), scaled(1'000'000),
          [keys = key_of, background](State& state) {
            insert_counting_hops(state, keys, {.background = background, .split_early = false});
          });
    }
  }
}

/// PACTree's factor analysis, with its string keys: each row turns on one more of the switches.
void time_factors(State& state, Durability mode, const pmtree::detail::Environment& environment) {
  const bench::ScratchDir scratch(settings().memory_dir);
  auto index = open_index<std::string, std::uint64_t>(scratch.path(), emulated(mode), environment);
  auto& updater = engine_of(index).tree().forest().updater();
  std::vector<std::string> keys(scaled(2'000'000));
  for (std::size_t number = 0; number < keys.size(); ++number) keys[number] = string_key(number);
  const auto time = [&](const std::string& name, std::size_t count, const auto& operation) {
    const Clock::time_point start = Clock::now();
    for (std::size_t at = 0; at < count; ++at) require(operation(keys[at]), "an operation failed");
    state.counters[name + "_ns"] = nanoseconds_since(start) / static_cast<double>(count);
  };
  for ([[maybe_unused]] auto iteration : state) {
    time("insert", keys.size(), [&](const std::string& key) {
      if (!environment.background && updater.log().own_lag() != 0) updater.catch_up();
      return index.insert(key, 1);
    });
    time("get", keys.size(), [&](const std::string& key) { return index.contains(key); });
    time("scan", keys.size() / 10,
         [&](const std::string& key) { return index.scan(key, 100, [](auto, auto) {}) != 0; });
  }
}

void add_factors() {
  pmtree::detail::Environment environment = {.background = false, .split_early = false, .huge_pages = false};
  const auto add_row = [&](const std::string& name, Durability mode = Durability::adr) {
    add("factor/" + name, 1, [mode, environment](State& state) { time_factors(state, mode, environment); });
  };
  add_row("no switch");
  environment.background = true;
  add_row("+ ART updates and growth in the background");
  environment.split_early = true;
  add_row("+ early splits");
  environment.huge_pages = true;
  add_row("+ 2 MiB pages");
  add_row("+ eADR", Durability::eadr);
}

template <class Type>
void count_traffic(State& state, Type (*key_of)(std::uint64_t), const Type& value) {
  const bench::ScratchDir scratch(settings().memory_dir);
  TrafficCounter traffic;
  auto index = open_index<Type, Type>(scratch.path(), emulated(), {.probe = &traffic});
  const auto count = [&](const std::string& name, const auto& operation) {
    const std::uint64_t keys = scaled(200'000);
    for (std::uint64_t number = 0; number < keys; ++number) require(operation(key_of(number)), "an operation failed");
    engine_of(index).tree().forest().updater().catch_up();
    traffic.report(state, name + " ", keys);
  };
  traffic.reset();
  for ([[maybe_unused]] auto iteration : state) {
    count("insert", [&](const Type& key) { return index.insert(key, value); });
    count("update", [&](const Type& key) { return index.update(key, value); });
    count("get", [&](const Type& key) { return index.get(key).has_value(); });
    count("scan", [&](const Type& key) { return index.scan(key, 100, [](auto, auto) {}) != 0; });
    count("erase", [&](const Type& key) { return index.erase(key); });
  }
}

/// Keys that ascend through the whole range at uneven steps.
auto ascending_pairs(std::uint64_t count) {
  return std::views::iota(std::uint64_t{0}, count) | std::views::transform([gap = UINT64_MAX / count](std::uint64_t n) {
           return std::pair(n * gap + (random_key(n) >> 1) % gap, n);
         });
}

enum class Loading : std::uint8_t { bulk, ascending, random };

void load(State& state, Loading how) {
  const bench::ScratchDir scratch(settings().memory_dir);
  auto index = Numbers::open(scratch.path(), emulated());
  const std::uint64_t count = scaled(10'000'000);
  std::vector<std::pair<std::uint64_t, std::uint64_t>> pairs;
  pairs.reserve(count);
  for (const auto pair : ascending_pairs(count)) pairs.push_back(pair);
  if (how == Loading::random) {
    for (std::uint64_t at = 0; at < count; ++at) std::swap(pairs[at], pairs[pick(at, at + 1)]);
  }
  for ([[maybe_unused]] auto iteration : state) {
    if (how == Loading::bulk) {
      index.bulk_load(pairs);
    } else {
      for (const auto& [key, value] : pairs) index.put(key, value);
    }
  }
  require(index.size() == count, "keys are missing");
  state.counters["keys"] = static_cast<double>(count);
}

/// Notes how long the running insert has taken whenever a new pool is ready.
struct PoolWatch final : pmtree::detail::Probe {
  void mapped(const std::filesystem::path& /*file*/, std::span<std::byte> /*bytes*/) override {
    const Clock::time_point start = insert_start.load();
    if (start == Clock::time_point()) return;
    ++pools;
    if (nanoseconds_since(start) > 1e6) ++awaited_pools;
  }

  std::atomic<Clock::time_point> insert_start = Clock::time_point();
  std::atomic<unsigned> pools = 0;
  std::atomic<unsigned> awaited_pools = 0;
};

/// Run this alone: memory that other benchmarks have freed would hide some of the growth.
void grow(State& state) {
  const bench::ScratchDir scratch(settings().memory_dir);
  PoolWatch watch;
  auto index = open_index<std::uint64_t, std::uint64_t>(scratch.path(), emulated(), {.probe = &watch});
  const double empty_bytes = anonymous_bytes();
  Clock::duration slowest = {};
  std::uint64_t count = 0;
  Clock::time_point start = Clock::now();
  for ([[maybe_unused]] auto iteration : state) {
    watch.insert_start.store(start, std::memory_order_relaxed);
    index.put(random_key(count), count);
    ++count;
    const Clock::time_point end = Clock::now();
    slowest = std::max(slowest, end - std::exchange(start, end));
  }
  watch.insert_start = Clock::time_point();
  for (std::uint64_t number = 0; number < count; ++number) require(index.get(random_key(number)) == number, "lost key");
  state.counters["dram_per_key"] = (anonymous_bytes() - empty_bytes) / static_cast<double>(count);
  state.counters["slowest_ns"] = std::chrono::duration<double, std::nano>(slowest).count();
  state.counters["pools"] = watch.pools.load();
  state.counters["awaited_pools"] = watch.awaited_pools.load();
}

/// Kills a process that is inserting at full speed. It reports once it has made 50,000 inserts.
void kill_busy_writer(const std::filesystem::path& dir, std::uint64_t first_number) {
  std::array<int, 2> ends = {};
  require(pipe(ends.data()) == 0, "no pipe");
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  char byte = 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      auto index = Numbers::open(dir, emulated());
      for (std::uint64_t done = 0; done != scaled(50'000) || write(ends[1], &byte, 1) == 1; ++done) {
        index.put(random_key(first_number + done), done);
      }
    } catch (const pmtree::Error& error) {
      std::fprintf(stderr, "%s\n", error.what());
    }
    _exit(1);
  }
  close(ends[1]);
  const bool busy = read(ends[0], &byte, 1) == 1;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  close(ends[0]);
  require(busy, "the writer failed");
}

void reopen(State& state, std::uint64_t count) {
  const bench::ScratchDir scratch(settings().memory_dir);
  {
    auto index = Numbers::open(scratch.path(), emulated());
    index.bulk_load(ascending_pairs(count));
    index.close();
  }
  std::map<std::string, std::vector<double>> nanoseconds;
  const auto time_open = [&](const std::string& name, std::uint64_t present_key) {
    const Clock::time_point start = Clock::now();
    auto index = Numbers::open(scratch.path(), emulated());
    require(index.contains(present_key), "a key was lost");
    nanoseconds[name + "_get_ns"].push_back(nanoseconds_since(start));
    // Enough neighbours to split a node, which makes the allocator read its tables.
    for (std::uint64_t step = 1; step <= 64; ++step) index.put(present_key + step, step);
    nanoseconds[name + "_split_ns"].push_back(nanoseconds_since(start));
    index.close();
  };
  std::uint64_t round = 0;
  for ([[maybe_unused]] auto iteration : state) {
    time_open("clean", ascending_pairs(count)[static_cast<std::int64_t>(pick(++round, count))].first);
    kill_busy_writer(scratch.path(), round << 32);
    time_open("killed", random_key(round << 32));
  }
  for (auto& [name, samples] : nanoseconds) state.counters[name] = quantile(samples, 0.5);
}

}  // namespace

void add_index_benchmarks() {
  add_modes();
  add_art_updates();
  add_factors();
  add("traffic/8-byte keys", 1, [](State& state) { count_traffic<std::uint64_t>(state, random_key, 1); });
  add("traffic/string keys", 1, [](State& state) { count_traffic<std::string>(state, string_key, "8 bytes."); });
  add("load/bulk", 1, [](State& state) { load(state, Loading::bulk); });
  add("load/ascending", 1, [](State& state) { load(state, Loading::ascending); });
  add("load/random", 1, [](State& state) { load(state, Loading::random); });
  add("grow", scaled(10'000'000), grow);
  add("reopen/10M", 7, [](State& state) { reopen(state, scaled(10'000'000)); });
  add("reopen/64M", 7, [](State& state) { reopen(state, scaled(64'000'000)); });
}

}  // namespace micro
