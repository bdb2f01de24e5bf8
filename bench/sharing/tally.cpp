// The linker may take any inline function from instrumented code, which would call back here. So what the hooks reach
// uses only the compiler's own atomics, and plain arrays.
#include "tally.hpp"

#include <algorithm>
#include <span>
#include <stdexcept>

namespace sharing {
namespace {

constexpr unsigned kLineShift = 6;
constexpr unsigned kLeadShift = 24;
constexpr unsigned kMostProbes = 256;
constexpr unsigned kMostThreads = 4096;

struct Slot {
  std::uintptr_t key;
  std::uint64_t uses;
  std::uint64_t work;
  const void* code;
  std::uint64_t leader;  // A thread's number, and above it by how many uses it leads all the others together.
};
struct Table {
  unsigned bits;
  Slot* slots = nullptr;
};
struct alignas(128) Thread {
  std::uint64_t work;
};

Table lines = {23};
Table mutexes = {16};
Thread threads[kMostThreads];
unsigned thread_count = 0;
bool is_counting = false;
bool has_overflowed = false;

bool counts() noexcept { return __atomic_load_n(&is_counting, __ATOMIC_ACQUIRE); }

unsigned own_number() noexcept {
  thread_local unsigned number = 0;
  if (number == 0) number = __atomic_add_fetch(&thread_count, 1, __ATOMIC_RELAXED);
  return number;
}

std::uint64_t& own_work() noexcept { return threads[own_number() % kMostThreads].work; }

Slot* slot_for(const Table& table, std::uintptr_t key, const void* code) noexcept {
  const std::uint64_t home = key * 0x9e3779b97f4a7c15 >> (64 - table.bits);
  for (unsigned probe = 0; probe < kMostProbes; ++probe) {
    Slot& slot = table.slots[(home + probe) % (std::uint64_t{1} << table.bits)];
    std::uintptr_t found = __atomic_load_n(&slot.key, __ATOMIC_RELAXED);
    if (found == 0 && __atomic_compare_exchange_n(&slot.key, &found, key, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      __atomic_store_n(&slot.code, code, __ATOMIC_RELAXED);
      return &slot;
    }
    if (found == key) return &slot;
  }
  __atomic_store_n(&has_overflowed, true, __ATOMIC_RELAXED);
  return nullptr;
}

/// Boyer and Moore's majority vote.
void note_use(Slot& slot) noexcept {
  constexpr std::uint64_t kOne = std::uint64_t{1} << kLeadShift;
  __atomic_add_fetch(&slot.uses, 1, __ATOMIC_RELAXED);
  const std::uint64_t own = own_number();
  for (std::uint64_t seen = __atomic_load_n(&slot.leader, __ATOMIC_RELAXED);;) {
    const std::uint64_t next = seen < kOne ? kOne + own : seen % kOne == own ? seen + kOne : seen - kOne;
    if (__atomic_compare_exchange_n(&slot.leader, &seen, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
  }
}

/// The mutexes that the thread holds, each with its work when it took that one.
struct Held {
  const void* mutex;
  Slot* slot;
  std::uint64_t work;
};
thread_local Held held[16];
thread_local std::uint64_t divisible_from = 0;

std::span<Slot> slots_of(const Table& table) { return {table.slots, std::size_t{1} << table.bits}; }

std::vector<Shared> shared_in(const Table& table, std::uint64_t least_uses) {
  std::vector<Shared> found;
  for (const Slot& slot : slots_of(table)) {
    const std::uint64_t uses = slot.uses - (slot.leader >> kLeadShift);
    const bool is_hot = uses != 0 && uses >= least_uses;
    if (is_hot || slot.work != 0) found.push_back({is_hot ? uses : 0, slot.work, slot.code});
  }
  std::ranges::sort(found, std::ranges::greater(), &Shared::uses);
  return found;
}

}  // namespace

/// The tables are never freed, since a background thread may be inside a hook.
void start_counting() {
  for (Table* const table : {&lines, &mutexes}) {
    if (table->slots == nullptr) table->slots = new Slot[std::size_t{1} << table->bits];
    std::ranges::fill(slots_of(*table), Slot{});
  }
  std::ranges::fill(threads, Thread{});
  __atomic_store_n(&is_counting, true, __ATOMIC_RELEASE);
}

Counts stop_counting(std::uint64_t least_uses) {
  __atomic_store_n(&is_counting, false, __ATOMIC_RELEASE);
  if (has_overflowed) throw std::runtime_error("too many cache lines were written to count them; use fewer records");
  Counts all = {0, shared_in(lines, least_uses), shared_in(mutexes, least_uses)};
  for (const Thread& thread : threads) all.work += thread.work;
  return all;
}

void begin_divisible() noexcept { divisible_from = own_work(); }

void end_divisible() noexcept {
  for (Held& place : held) place.work += own_work() - divisible_from;
}

void note_read() noexcept {
  if (counts()) ++own_work();
}

void note_write(const volatile void* address, const void* code) noexcept {
  if (!counts()) return;
  ++own_work();
  if (Slot* const slot = slot_for(lines, reinterpret_cast<std::uintptr_t>(address) >> kLineShift, code))
    note_use(*slot);
}

void note_lock(const void* mutex, const void* code) noexcept {
  Slot* const slot = counts() ? slot_for(mutexes, reinterpret_cast<std::uintptr_t>(mutex), code) : nullptr;
  if (slot == nullptr) return;
  note_use(*slot);
  for (Held& place : held) {
    if (place.mutex != nullptr) continue;
    place = {mutex, slot, own_work()};
    return;
  }
}

void note_unlock(const void* mutex) noexcept {
  for (Held& place : held) {
    if (place.mutex != mutex) continue;
    place.mutex = nullptr;
    if (counts() && own_work() >= place.work) place.slot->work += own_work() - place.work;  // The mutex guards this.
    return;
  }
}

}  // namespace sharing
