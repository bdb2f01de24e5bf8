// What an index costs in a store that has many.
#include <pmtree/store.hpp>

#include "micro.hpp"

namespace micro {
namespace {

using pmtree::Store;

auto nth_index(Store& store, std::uint64_t number) { return store.index<std::string, std::string>(string_key(number)); }

double count_threads() {
  namespace fs = std::filesystem;
  return static_cast<double>(std::distance(fs::directory_iterator("/proc/self/task"), fs::directory_iterator()));
}

/// Until a lookup in one index has answered.
double time_open(const std::filesystem::path& dir, const pmtree::Options& options) {
  const Clock::time_point start = Clock::now();
  Store store = Store::open(dir, options);
  require(!nth_index(store, 0).contains("absent"), "an empty index has a key");
  return nanoseconds_since(start);
}

void many_indexes(State& state, const std::filesystem::path& parent, const pmtree::Options& options) {
  constexpr int kOpens = 101;
  const std::uint64_t count = scaled(10'000);
  const auto each = [&](double total) { return total / static_cast<double>(count); };
  const bench::ScratchDir scratch(parent);
  const std::filesystem::path one = scratch.path() / "one";
  const std::filesystem::path many = scratch.path() / "many";
  Store store = Store::open(one, options);
  nth_index(store, 0).close();
  store = Store::open(many, options);

  for ([[maybe_unused]] auto iteration : state) {
    for (std::uint64_t number = 0; number < count; ++number) nth_index(store, number).close();
  }
  state.counters["indexes"] = static_cast<double>(count);
  state.counters["used_bytes"] = each(static_cast<double>(store.stats().used_bytes));
  state.counters["file_bytes"] = each(static_cast<double>(store.stats().file_bytes));
  store.close();

  std::vector<double> with_one;
  std::vector<double> with_many;
  for (int round = 0; round < kOpens; ++round) {
    with_one.push_back(time_open(one, options));
    with_many.push_back(time_open(many, options));
  }
  state.counters["open_one_ns"] = quantile(with_one, 0.5);
  state.counters["open_many_ns"] = quantile(with_many, 0.5);

  const double threads = count_threads();
  store = Store::open(many, options);
  const double dram = anonymous_bytes();
  for (std::uint64_t number = 0; number < count; ++number) nth_index(store, number).close();
  state.counters["dram_bytes"] = each(anonymous_bytes() - dram);
  state.counters["threads"] = count_threads() - threads;

  const Clock::time_point start = Clock::now();
  for (const std::string& name : store.names()) require(store.drop(name), "an index was missing");
  state.counters["drop_ns"] = each(nanoseconds_since(start));
}

}  // namespace

void add_store_benchmarks() {
  add("indexes/adr", 1, [](State& state) { many_indexes(state, settings().memory_dir, emulated()); });
  add("indexes/sync", 1,
      [](State& state) { many_indexes(state, settings().disk_dir, {.durability = pmtree::Durability::sync}); });
}

}  // namespace micro
