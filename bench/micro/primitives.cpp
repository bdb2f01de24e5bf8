// The parts below the tree: searching one node, writing to the media, and allocating.
#define PMTREE_EVERY_SIMD_WIDTH

#include <jemalloc/jemalloc.h>
#include <libpmem.h>
#include <libpmemobj.h>

#include <cstring>
#include <memory>

#include "micro.hpp"
#include "pmtree/detail/data/slot_order.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace micro {
namespace {

using namespace pmtree::detail;
using Node = WordLayout::Node;

/// Full nodes, of which number n / 64 holds `random_key(n)`.
struct Nodes {
  explicit Nodes(std::size_t count) : nodes(count), orders(count) {
    std::array<WordLayout::Record, kSlots> records;
    for (std::size_t at = 0; at < count; ++at) {
      for (unsigned slot = 0; slot < kSlots; ++slot) records[slot] = {random_key(at * kSlots + slot), slot};
      WordLayout::fill(nodes[at], sizeof(Node), 0, records);
      for (unsigned slot = 0; slot < kSlots; ++slot)
        records[slot] = {nodes[at].slots[slot].key.load(), nodes[at].slots[slot].value.load()};
      sort_slots<WordLayout>(records, UINT64_MAX, orders[at]);
      set_sentinels(orders[at], kSlots, [&](unsigned slot) { return records[slot].key; });
    }
  }

  std::vector<Node> nodes;
  std::vector<SlotOrder> orders;
};

/// `search(nodes, node's number, key)` gives a slot. Each search waits for the one before.
template <class Search>
void add_node_search(const std::string& name, Search search) {
  for (const auto& [place, count] : {std::pair("cached", std::uint64_t{16}), {"in memory", scaled(131'072)}}) {
    add("node/" + name + "/" + place, scaled(500'000), [search, node_count = count](State& state) {
      const Nodes all(node_count);
      std::uint64_t step = 0;
      for ([[maybe_unused]] auto iteration : state) {
        const std::uint64_t number = pick(step, node_count * kSlots);
        const std::uint64_t value =
            all.nodes[number / kSlots].slots[search(all, number / kSlots, random_key(number)) % kSlots].value.load();
        step += 1 + value;
        benchmark::DoNotOptimize(step);
        require(value == number % kSlots, "a search found the wrong slot");
      }
    });
  }
}

void add_node_searches() {
  add_node_search("fingerprints", [](const Nodes& all, std::size_t at, std::uint64_t key) {
    const WordLayout::LookupKey lookup(key);
    WordLayout::prefetch_for(all.nodes[at], lookup);
    return WordLayout::find(all.nodes[at], lookup);
  });
  add_node_search("sentinels", [](const Nodes& all, std::size_t at, std::uint64_t key) -> unsigned {
    const auto key_at = [&](unsigned slot) { return all.nodes[at].slots[slot].key.load(); };
    const auto [first, end] = undecided(all.orders[at], kSlots, key);
    return *std::ranges::find(&all.orders[at].slots[first], all.orders[at].slots.data() + end, key, key_at);
  });
  add_node_search("binary", [](const Nodes& all, std::size_t at, std::uint64_t key) -> unsigned {
    const auto key_at = [&](unsigned slot) { return all.nodes[at].slots[slot].key.load(); };
    return *std::ranges::lower_bound(all.orders[at].slots, key, {}, key_at);
  });
  add_node_search("linear", [](const Nodes& all, std::size_t at, std::uint64_t key) {
    unsigned slot = 0;
    while (slot < kSlots && all.nodes[at].slots[slot].key.load() != key) ++slot;
    return slot;
  });
}

template <auto Match>
[[gnu::always_inline]] inline void time_match(State& state) {
  const Nodes all(1);
  std::uint8_t wanted = 0;
  for ([[maybe_unused]] auto iteration : state) {
    std::uint64_t matches = Match(all.nodes[0].fingerprints.data(), ++wanted);
    benchmark::DoNotOptimize(matches);
    benchmark::ClobberMemory();
  }
}

void time_portable(State& state) { time_match<match_portable>(state); }
#if defined(__x86_64__)
void time_sse2(State& state) { time_match<match_sse2>(state); }
[[gnu::target("avx2"), gnu::flatten]] void time_avx2(State& state) { time_match<match_avx2>(state); }
[[gnu::target("avx512bw"), gnu::flatten]] void time_avx512(State& state) { time_match<match_avx512>(state); }
#elif defined(__aarch64__)
void time_neon(State& state) { time_match<match_neon>(state); }
#endif

void add_matchers() {
  const std::uint64_t iterations = scaled(20'000'000);
  add("simd/portable", iterations, time_portable);
#if defined(__x86_64__)
  add("simd/SSE2", iterations, time_sse2);
  if (__builtin_cpu_supports("avx2")) add("simd/AVX2", iterations, time_avx2);
  if (__builtin_cpu_supports("avx512bw")) add("simd/AVX-512", iterations, time_avx512);
#elif defined(__aarch64__)
  add("simd/NEON", iterations, time_neon);
#endif
}

/// `write(to, from, bytes)` goes through a region of 1 MiB, again and again.
template <class Write>
void add_raw_write(const std::string& name, Write write) {
  for (const std::size_t bytes : {64U, 256U, 1024U, 4096U}) {
    add("raw/" + name + "/" + std::to_string(bytes), scaled(100'000), [write, bytes](State& state) {
      struct alignas(4096) Region {
        std::array<char, std::size_t{1} << 20> to;
        std::array<char, 4096> from;
      };
      const auto region = std::make_unique<Region>();
      std::size_t at = 0;
      for ([[maybe_unused]] auto iteration : state) {
        write(&region->to[at], region->from.data(), bytes);
        benchmark::DoNotOptimize(region->to.data());
        at = (at + bytes) % region->to.size();
      }
    });
  }
}

void add_raw_writes() {
  const auto store = [](void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); };
  const auto store_and_flush = [store, how = best_write_back()](void* to, const void* from, std::size_t bytes) {
    store(to, from, bytes);
    write_back(how, to, bytes);
  };
  const auto fenced = [](auto write) {
    return [write](void* to, const void* from, std::size_t bytes) {
      write(to, from, bytes);
      drain_write_backs();
    };
  };
  add_raw_write("store", store);
  add_raw_write("store, fence", fenced(store));
  add_raw_write("store, flush", store_and_flush);
  add_raw_write("store, flush, fence", fenced(store_and_flush));
  add_raw_write("non-temporal store, fence", [](void* to, const void* from, std::size_t bytes) {
    pmem_memcpy(to, from, bytes, PMEM_F_MEM_NONTEMPORAL);
  });
}

std::size_t file_bytes_for(const State& state, std::size_t block_bytes) {
  return (std::size_t{32} << 20) + 2 * block_bytes * static_cast<std::size_t>(state.max_iterations);
}

void allocate_from_store(State& state, std::size_t bytes, bool atomic) {
  const bench::ScratchDir scratch(settings().memory_dir);
  Storage storage(scratch.path() / "store", {"allocator", "bytes", "bytes"}, emulated(), {});
  storage.finish_creation();
  storage.heap().load();
  require(storage.heap().keep_free(file_bytes_for(state, bytes)), "no room for the blocks");
  for ([[maybe_unused]] auto iteration : state) {
    if (atomic) {
      AtomicUpdate update(storage);
      const Ref block = update.allocate(Layer::data, bytes, 0).ref;
      update.set(Storage::kClientRoot, storage.at<Word>(Storage::kClientRoot), block);
      update.commit();
    } else {
      benchmark::DoNotOptimize(storage.heap().reserve(Layer::data, bytes).ref);
    }
  }
}

void allocate_from_pmemobj(State& state, std::size_t bytes) {
  const bench::ScratchDir scratch(settings().memory_dir);
  int prefault = 1;  // pmtree's pools have their pages before the clock starts too.
  require(pmemobj_ctl_set(nullptr, "prefault.at_create", &prefault) == 0, pmemobj_errormsg());
  const std::unique_ptr<PMEMobjpool, void (*)(PMEMobjpool*)> pool(
      pmemobj_create((scratch.path() / "pool").c_str(), "micro", file_bytes_for(state, bytes), 0600), pmemobj_close);
  prefault = 0;
  pmemobj_ctl_set(nullptr, "prefault.at_create", &prefault);
  require(pool != nullptr, pmemobj_errormsg());
  auto* pointer = static_cast<PMEMoid*>(pmemobj_direct(pmemobj_root(pool.get(), sizeof(PMEMoid))));
  for ([[maybe_unused]] auto iteration : state) {
    require(pmemobj_alloc(pool.get(), pointer, bytes, 0, nullptr, nullptr) == 0, "pmemobj_alloc failed");
  }
}

/// A jemalloc arena whose extents are cut from one mapped file.
class FileArena : extent_hooks_t {
 public:
  FileArena(const std::filesystem::path& file, std::size_t bytes)
      : extent_hooks_t{},
        bytes_(bytes),
        start_(pmem_map_file(file.c_str(), bytes, PMEM_FILE_CREATE, 0600, nullptr, nullptr)),
        next_(start_),
        left_(bytes) {
    require(start_ != nullptr, pmem_errormsg());
    alloc = cut_extent;
    split = [](extent_hooks_t*, void*, std::size_t, std::size_t, std::size_t, bool, unsigned) { return false; };
    merge = [](extent_hooks_t*, void*, std::size_t, void*, std::size_t, bool, unsigned) { return false; };
    extent_hooks_t* hooks = this;
    std::size_t size = sizeof arena_;
    require(mallctl("arenas.create", &arena_, &size, static_cast<void*>(&hooks), sizeof(void*)) == 0, "no arena");
    require(mallctl("tcache.create", &cache_, &size, nullptr, 0) == 0, "no thread cache");
  }
  FileArena(const FileArena&) = delete;
  FileArena& operator=(const FileArena&) = delete;
  ~FileArena() {
    mallctl("tcache.destroy", nullptr, nullptr, &cache_, sizeof cache_);
    mallctl(("arena." + std::to_string(arena_) + ".destroy").c_str(), nullptr, nullptr, nullptr, 0);
    pmem_unmap(start_, bytes_);
  }

  [[nodiscard]] void* allocate(std::size_t bytes) const {
    return mallocx(bytes, MALLOCX_ARENA(arena_) | MALLOCX_TCACHE(cache_));
  }

 private:
  static void* cut_extent(extent_hooks_t* hooks, void* wanted, std::size_t bytes, std::size_t alignment, bool* zeroed,
                          bool* committed, unsigned /*arena*/) {
    auto& self = static_cast<FileArena&>(*hooks);
    if (wanted != nullptr || std::align(alignment, bytes, self.next_, self.left_) == nullptr) return nullptr;
    *zeroed = *committed = true;
    self.left_ -= bytes;
    return std::exchange(self.next_, static_cast<char*>(self.next_) + bytes);
  }

  std::size_t bytes_;
  void* start_;
  void* next_;
  std::size_t left_;
  unsigned arena_ = 0;
  unsigned cache_ = 0;
};

void allocate_from_jemalloc(State& state, std::size_t bytes) {
  const bench::ScratchDir scratch(settings().memory_dir);
  const FileArena arena(scratch.path() / "arena", file_bytes_for(state, bytes));
  for ([[maybe_unused]] auto iteration : state) require(arena.allocate(bytes) != nullptr, "the arena is full");
}

void add_allocators() {
  for (const std::size_t bytes : {kLineBytes, sizeof(Node)}) {
    const auto add_allocator = [bytes](const std::string& name, const std::function<void(State&)>& run) {
      add("allocator/" + name + "/" + std::to_string(bytes), scaled(50'000), run);
    };
    add_allocator("pmtree, atomic", [bytes](State& state) { allocate_from_store(state, bytes, true); });
    add_allocator("pmemobj_alloc, atomic", [bytes](State& state) { allocate_from_pmemobj(state, bytes); });
    add_allocator("pmtree, volatile", [bytes](State& state) { allocate_from_store(state, bytes, false); });
    add_allocator("jemalloc, volatile", [bytes](State& state) { allocate_from_jemalloc(state, bytes); });
  }
}

}  // namespace

void add_primitive_benchmarks() {
  add_node_searches();
  add_matchers();
  add_raw_writes();
  add_allocators();
}

}  // namespace micro
