#include <jemalloc/jemalloc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include "micro.hpp"

namespace micro {
namespace {

using pmtree::detail::Site;

bool any_failed = false;
thread_local std::vector<std::uintptr_t> unfenced_blocks;

bool is_sealing(Site site) {
  return site == Site::close_chunk || site == Site::close_table || site == Site::close_seals;
}

bool take_flag(std::string_view flag) {
  const std::size_t equals = flag.find('=');
  if (equals == std::string_view::npos || equals + 1 == flag.size()) return false;
  const std::string_view name = flag.substr(0, equals);
  const std::string value(flag.substr(equals + 1));
  if (name == "--memory-dir") {
    settings().memory_dir = value;
  } else if (name == "--disk-dir") {
    settings().disk_dir = value;
  } else if (name == "--scale") {
    char* end = nullptr;
    settings().scale = std::strtod(value.c_str(), &end);
    return *end == '\0' && settings().scale > 0 && settings().scale <= 1;
  } else {
    return false;
  }
  return true;
}

}  // namespace

void add(const std::string& name, std::uint64_t iterations, const std::function<void(State&)>& run) {
  const auto guarded = [run](State& state) {
    try {
      run(state);
    } catch (const std::exception& error) {
      any_failed = true;
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->Iterations(static_cast<benchmark::IterationCount>(iterations))
      ->UseRealTime();
}

double anonymous_bytes() {
  // jemalloc gives freed pages back only slowly, which would offset some of the growth.
  const std::string purge = "arena." + std::to_string(MALLCTL_ARENAS_ALL) + ".purge";
  require(mallctl(purge.c_str(), nullptr, nullptr, nullptr, 0) == 0, "cannot purge the allocator");
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word && word != "RssAnon:";) {
  }
  require(static_cast<bool>(status >> kib), "cannot read /proc/self/status");
  return kib * 1024;
}

bool TrafficCounter::flushing(Site site, std::span<const std::byte> bytes) {
  if (bytes.empty() || is_sealing(site)) return true;
  const auto first = reinterpret_cast<std::uintptr_t>(bytes.data());
  const std::uintptr_t last = first + bytes.size() - 1;
  lines_ += last / 64 - first / 64 + 1;
  for (std::uintptr_t block = first / 256; block <= last / 256; ++block) unfenced_blocks.push_back(block);
  return true;
}

bool TrafficCounter::fencing(Site site) {
  if (is_sealing(site)) return true;
  ++fences_;
  std::ranges::sort(unfenced_blocks);
  blocks_ += unfenced_blocks.size() - std::ranges::unique(unfenced_blocks).size();
  unfenced_blocks.clear();
  return true;
}

void TrafficCounter::report(State& state, const std::string& prefix, std::uint64_t operations) {
  const auto each = [&](std::uint64_t count) { return static_cast<double>(count) / static_cast<double>(operations); };
  state.counters[prefix + "lines"] = each(lines_);
  state.counters[prefix + "fences"] = each(fences_);
  state.counters[prefix + "blocks"] = each(blocks_);
  reset();
}

}  // namespace micro

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (int at = 1; at < argc; ++at) {
    if (micro::take_flag(argv[at])) continue;
    std::fputs("Usage: pmtree-micro [--scale=FRACTION] [--memory-dir=DIR] [--disk-dir=DIR] [--benchmark_...]\n",
               stderr);
    return 2;
  }
  // Otherwise libpmemobj would call msync where pmtree flushes. libpmem reads this only once.
  setenv("PMEM_IS_PMEM_FORCE", "1", 1);
  micro::add_primitive_benchmarks();
  micro::add_index_benchmarks();
  micro::add_buffer_benchmarks();
  micro::add_store_benchmarks();
  const std::size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return matched == 0 || micro::any_failed ? 1 : 0;
}
