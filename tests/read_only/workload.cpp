// Step N writes N into slot N % kSlots of two indexes and into a twin key beside it, in one transaction.
#include "read_only/workload.hpp"

#include <sys/mman.h>

#include <set>

#include "support/crash_simulator.hpp"

namespace pmtree::testing {
namespace {

constexpr std::uint64_t kSlots = 400;
constexpr std::uint64_t kBoxes = 300;

std::string key_of(std::uint64_t slot) { return key_for<Strings>(slot).append(slot % 50 == 7 ? 300 : 0, 'k'); }
std::string twin_of(std::uint64_t slot) { return key_of(slot) + "/twin"; }

/// Of every size that is stored in a way of its own.
std::string value_of(std::uint64_t step) {
  const std::size_t bytes = step % 331 == 5  ? 400'000
                            : step % 37 == 3 ? 20'000
                            : step % 37 == 4 ? 8180
                            : step % 7 == 1  ? 600
                                             : step % 90;
  return std::to_string(step) + ':' + std::string(bytes, static_cast<char>('a' + step % 26));
}

std::uint64_t step_in(std::string_view value) {
  const std::uint64_t step = std::stoull(std::string(value.substr(0, 20)));
  require(value == value_of(step), "a value is not one that was written");
  return step;
}

/// The last step up to `returned` that has written the slot. The slots start with their own numbers.
std::uint64_t last_for(std::uint64_t slot, std::uint64_t returned) { return returned - (returned - slot) % kSlots; }

RTree<2>::Box box_of(std::uint64_t id) {
  const RTree<2>::Point point = {static_cast<double>(id * 37 % 101), static_cast<double>(id * 53 % 997)};
  return {point, point};
}

detail::Environment with_threads(detail::Probe* probe) {
  detail::Environment environment = sparse_environment(probe);
  environment.background = probe == nullptr;
  environment.drain_leaves = 4;
  environment.trim_interval = std::chrono::milliseconds(5);
  return environment;
}

}  // namespace

Progress::Progress() {
  void* const memory = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "no shared memory");
  returned_.reset(new (memory) std::atomic<std::uint64_t>(0), [](void* own) { munmap(own, 4096); });
}

Writer::Writer(const std::filesystem::path& dir, const Mode& mode, const Progress& progress, bool busy,
               detail::Probe* probe)
    : progress_(progress),
      busy_(busy),
      store_(detail::open_store(dir, mode.options(), with_threads(probe))),
      strings_(store_.index<std::string, std::string>("strings")),
      words_(store_.index<std::uint64_t, std::uint64_t>("words")),
      plane_(store_.rtree<2>("plane")) {
  if (progress.returned() != 0) return;
  for (std::uint64_t id = 0; id < kBoxes; ++id) plane_.insert(box_of(id), id);
  for (std::uint64_t slot = 0; slot < kSlots; ++slot) {
    strings_.put(key_of(slot), value_of(slot));
    strings_.put(twin_of(slot), std::to_string(slot));
    words_.put(slot << 32, slot);
  }
  progress.returned() = kSlots - 1;
}

void Writer::step() {
  const std::uint64_t step = progress_.returned() + 1;
  const std::uint64_t slot = step % kSlots;
  store_.transact([&](Transaction& transaction) {
    strings_.in(transaction).put(key_of(slot), value_of(step));
    strings_.in(transaction).put(twin_of(slot), std::to_string(step));
    words_.in(transaction).put(slot << 32, step);
  });
  progress_.returned() = step;
  disturb(step);
}

/// Splits and merges nodes around the slots, adds and releases pools, and reuses roots.
void Writer::disturb(std::uint64_t step) {
  const std::uint64_t slot = step / 100 * 17 % kSlots;
  strings_.put(twin_of(slot) + std::to_string(step), "");
  words_.put((slot << 32) + 1 + step % 100, 0);
  if (step % 100 == 99) {
    strings_.erase_range(twin_of(slot) + '0', twin_of(slot) + 'a');
    words_.erase_range((slot << 32) + 1, (slot + 1) << 32);
  }
  if (!busy_) return;
  plane_.insert(box_of(step), kBoxes + step);
  plane_.erase(box_of(step - 200), kBoxes + step - 200);
  if (step % 150 == 0) {
    store_.drop("scratch");
    ModelOf<Strings> model;
    for (std::uint64_t at = 0; at < (step % 600 == 0 ? 80 : 3); ++at) model[key_of(at)] = std::string(120'000, 's');
    store_.index<std::string, std::string>("scratch").bulk_load(model);
  }
  if (step % 600 == 170) store_.compact();
}

Reader::Reader(const std::filesystem::path& dir, const Progress& progress)
    : progress_(progress),
      store_(Store::open(dir, {.read_only = true})),
      strings_(store_.index<std::string, std::string>("strings")),
      words_(store_.index<std::uint64_t, std::uint64_t>("words")),
      plane_(store_.rtree<2>("plane")) {}

void Reader::require_recent(std::uint64_t slot, std::uint64_t step, std::uint64_t returned_before) const {
  require(step % kSlots == slot, "a key has another's value");
  require(step >= last_for(slot, returned_before), "a write that had returned is not seen");
  require(step <= progress_.returned() + 1, "a write is seen before it began");
}

void Reader::get(std::uint64_t slot) const {
  const std::uint64_t before = progress_.returned();
  const std::uint64_t first = words_.get(slot << 32).value();
  require_recent(slot, first, before);
  const std::uint64_t second = step_in(strings_.get(key_of(slot)).value());
  const std::uint64_t third = std::stoull(strings_.get(twin_of(slot)).value());
  require_recent(slot, third, before);
  require(first <= second && second <= third && third <= words_.get(slot << 32), "half of a transaction is seen");
  require(!strings_.contains(key_of(slot) + "/absent"), "a key is seen that was never written");
}

void Reader::scan(std::uint64_t slot, bool backward) const {
  const std::uint64_t before = progress_.returned();
  const std::uint64_t end = std::min(slot + 40, kSlots);
  const auto range = [&] { return strings_.range(key_of(slot), key_for<Strings>(end)); };
  std::uint64_t count = 0;  // Of the slots' keys and their twins.
  std::uint64_t last = 0;
  for (const auto& [key, value] : backward ? range().reversed() : range()) {
    if (value.empty()) continue;
    const std::uint64_t own = backward ? end - 1 - count / 2 : slot + count / 2;
    const bool is_twin = (count % 2 == 0) == backward;
    require(key == (is_twin ? twin_of(own) : key_of(own)), "a scan misses or repeats a key");
    const std::uint64_t step = is_twin ? std::stoull(std::string(value)) : step_in(value);
    require_recent(own, step, before);
    require(count++ % 2 == 0 || step >= last, "a scan sees half of a transaction");
    last = step;
  }
  require(count == 2 * (end - slot), "a scan ends early");

  std::uint64_t next = slot;
  words_.scan(slot << 32, 300, [&](std::uint64_t key, std::uint64_t step) {
    if (key % (std::uint64_t{1} << 32) != 0) return;
    require(key >> 32 == next, "a scan of words misses or repeats a key");
    require_recent(next++, step, before);
  });
}

void Reader::query(std::uint64_t id) const {
  std::multiset<std::uint64_t> found;
  plane_.intersecting({{-1, -1}, {1000, 1000}}, [&](const RTree<2>::Entry& entry) {
    require(entry.box == box_of(entry.id < kBoxes ? entry.id : entry.id - kBoxes), "a box is not one that was written");
    if (entry.id < kBoxes) found.insert(entry.id);
  });
  require(found.size() == kBoxes && std::set(found.begin(), found.end()).size() == kBoxes,
          "a query misses or repeats a box");
  require(plane_.nearest(box_of(id).min, 5).at(0).box == box_of(id), "the nearest box is missed");
}

void Reader::read_scratch() {
  const std::optional<Error> error = error_of([&] {
    for (const auto& [key, value] : store_.index<std::string, std::string>("scratch").range(key_of(0), key_of(4))) {
      require(value == std::string(120'000, 's'), "an index that is being dropped gives a wrong value");
    }
  });
  require(!error || error->code() == Errc::closed || error->code() == Errc::not_found, error ? error->what() : "");
  require(store_.names().size() >= 3, "an index is not listed");
}

void Reader::read(std::mt19937_64& random) {
  const std::uint64_t kind = random() % 64;
  const std::uint64_t slot = (kind % 2 == 0 ? random() : progress_.returned() + random() % 2) % kSlots;
  if (kind == 0) return query(slot % kBoxes);
  if (kind == 1) return read_scratch();
  if (kind == 2) return require(words_.size() >= kSlots, "a count misses keys");
  kind < 9 ? scan(slot, kind < 6) : get(slot);
}

void Reader::require_one_instant(std::uint64_t least) const {
  require_sound(store_.check());
  std::uint64_t newest = 0;
  for (std::uint64_t slot = 0; slot < kSlots; ++slot) newest = std::max(newest, words_.get(slot << 32).value());
  require(newest >= least, "a copy lacks a write that had returned");
  for (std::uint64_t slot = 0; slot < kSlots; ++slot) {
    const std::uint64_t step = last_for(slot, newest);
    require(words_.get(slot << 32) == step && strings_.get(key_of(slot)) == value_of(step) &&
                strings_.get(twin_of(slot)) == std::to_string(step),
            "a copy is not of one instant");
  }
  query(0);
}

}  // namespace pmtree::testing
