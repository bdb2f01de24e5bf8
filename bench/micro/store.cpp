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

struct OpenTimes {
  /// Opens the store, and then one index for a lookup.
  void add(const std::filesystem::path& dir, const pmtree::Options& options) {
    const Clock::time_point start = Clock::now();
    Store opened = Store::open(dir, options);
    store.push_back(nanoseconds_since(start));
    require(!nth_index(opened, 0).contains("absent"), "an index has a key that was never put");
    index.push_back(nanoseconds_since(start) - store.back());
  }
  void report(State& state, const std::string& name) {
    state.counters["open_" + name + "_ns"] = quantile(store, 0.5);
    state.counters["index_" + name + "_ns"] = quantile(index, 0.5);
  }

  std::vector<double> store;
  std::vector<double> index;
};

void many_indexes(State& state, const std::filesystem::path& parent, const pmtree::Options& options) {
  constexpr int kOpens = 101;
  const std::uint64_t count = scaled(10'000);
  const auto each = [&](double total) { return total / static_cast<double>(count); };
  const bench::ScratchDir scratch(parent);
  const std::filesystem::path one = scratch.path() / "one";
  const std::filesystem::path many = scratch.path() / "many";
  Store store = Store::open(many, options);

  for ([[maybe_unused]] auto iteration : state) {
    for (std::uint64_t number = 0; number < count; ++number) nth_index(store, number).close();
  }
  state.counters["indexes"] = static_cast<double>(count);
  const pmtree::Stats stats = store.stats();
  state.counters["used_bytes"] = each(static_cast<double>(stats.used_bytes));
  state.counters["file_bytes"] = each(static_cast<double>(stats.file_bytes));

  // An open maps every pool, so the store of one index gets as many.
  store = Store::open(one, {.durability = pmtree::Durability::process});
  auto only = nth_index(store, 0);
  for (std::uint64_t key = 0; store.stats().used_bytes < stats.used_bytes; ++key) {
    only.put(string_key(key), std::string(1000, 'v'));
  }
  store.close();

  OpenTimes with_one;
  OpenTimes with_many;
  for (int round = 0; round < kOpens; ++round) {
    with_one.add(one, options);
    with_many.add(many, options);
  }
  with_one.report(state, "one");
  with_many.report(state, "many");

  const double threads = count_threads();
  store = Store::open(many, options);
  const double dram = anonymous_bytes();
  for (std::uint64_t number = 0; number < count; ++number) nth_index(store, number).close();
  state.counters["dram_bytes"] = each(anonymous_bytes() - dram);
  state.counters["new_threads"] = count_threads() - threads;

  const std::uint64_t drops = count / 10;
  const Clock::time_point start = Clock::now();
  for (std::uint64_t number = 0; number < drops; ++number)
    require(store.drop(string_key(number)), "an index is missing");
  state.counters["drop_ns"] = nanoseconds_since(start) / static_cast<double>(drops);
}

}  // namespace

void add_store_benchmarks() {
  add("indexes/adr", 1, [](State& state) { many_indexes(state, settings().memory_dir, emulated()); });
  add("indexes/sync", 1,
      [](State& state) { many_indexes(state, settings().disk_dir, {.durability = pmtree::Durability::sync}); });
}

}  // namespace micro
