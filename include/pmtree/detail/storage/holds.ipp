#include "pmtree/detail/storage/holds.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/process.hpp"
#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/system/mapping.hpp"

namespace pmtree::detail {

template <class F>
void Holds::for_each_record(const F& visit) const {
  records_.for_each([&](const Records& own) {
    for (Record* record = own.first.load(); record != nullptr;) visit(*std::exchange(record, record->next));
  });
}

template <class F>
void Holds::for_each_handed_out(const F& visit) const {
  for_each_record([&](const Record& record) {
    const Lines lines = record.handed_out.load();
    if (lines.count == 0) return;
    const Ref first = make_ref(lines.pool, std::uint64_t{lines.first} * kLineBytes);
    visit(lines.pool, std::span(addresses_.at<std::byte>(first), std::size_t{lines.count} * kLineBytes));
  });
}

/// The process's open stores. A child of `fork` gets none of their mappings, so the parent copies values for it.
struct Holds::Everyone {
  struct Copy {
    std::byte* place;
    std::vector<std::byte> bytes;
  };

  static inline constinit std::mutex mutex;
  static inline constinit Holds* first = nullptr;
  static inline constinit std::vector<Copy>* copies = nullptr;  // During a fork.

  static void before_fork() noexcept {
    try {
      for (const Holds* holds = first; holds != nullptr; holds = holds->next_) {
        holds->for_each_handed_out([](std::size_t /*pool*/, std::span<std::byte> bytes) {
          if (copies == nullptr) copies = new std::vector<Copy>;
          Copy& copy = copies->emplace_back(Copy{bytes.data(), std::vector<std::byte>(bytes.size())});
          racy_copy(copy.bytes.data(), bytes.data(), bytes.size());  // Another thread may let go of it just now.
        });
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the child goes without the rest.
    }
  }

  static void after_fork() noexcept { delete std::exchange(copies, nullptr); }

  static void in_child() noexcept {
    first = nullptr;
    if (copies == nullptr) return;
    const auto page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
    std::ranges::sort(*copies, {}, &Copy::place);
    std::byte* mapped_end = nullptr;  // Neighbours may share a page.
    for (const Copy& copy : *copies) {
      const auto begin = reinterpret_cast<std::uintptr_t>(copy.place);
      std::byte* const from = std::max(mapped_end, copy.place - begin % page_bytes);
      std::byte* const to = copy.place + (round_up(begin + copy.bytes.size(), page_bytes) - begin);
      if (from < to) {
        constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        if (mmap(from, static_cast<std::size_t>(to - from), PROT_READ | PROT_WRITE, kFlags, -1, 0) != from) continue;
        mapped_end = to;
      }
      racy_copy(copy.place, copy.bytes.data(), copy.bytes.size());
    }
    after_fork();
  }

  PMTREE_AT_LOAD static void guard() noexcept { hold_across_fork<mutex, in_child, before_fork, after_fork>(); }
};

Holds::Holds(const AddressMap& addresses) : addresses_(addresses) {
  const std::lock_guard guard(Everyone::mutex);
  next_ = std::exchange(Everyone::first, this);
}

Holds::~Holds() {
  close();
  for_each_record([](const Record& record) { delete &record; });
  for (const std::span<std::byte> bytes : inherited_) munmap(bytes.data(), bytes.size());
}

void Holds::close() noexcept {
  if (!open_.exchange(false)) return;
  for_each_record([&](Record& record) {
    record.owner = weak_from_this().lock();
    if (record.use.exchange(Record::Use::outlives_store) == Record::Use::free) record.owner.reset();
  });
  if (stamp_.inherited()) return;
  const std::lock_guard guard(Everyone::mutex);
  Holds** link = &Everyone::first;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

void Holds::inherit(std::size_t pool, Mapping& mapping) noexcept {
  try {
    std::vector<std::span<std::byte>> kept;
    for_each_handed_out([&](std::size_t own_pool, std::span<std::byte> bytes) {
      if (own_pool == pool) kept.push_back(bytes);
    });
    if (kept.empty()) return;
    inherited_.reserve(inherited_.size() + 1);
    inherited_.push_back(mapping.release_as_copy_of(kept));
  } catch (const std::bad_alloc&) {
    static_cast<void>(mapping.release());  // The file stays mapped for good, which is the lesser harm.
  }
}

std::vector<Ref> Holds::held() const {
  std::vector<Ref> blocks;
  for_each_record([&](const Record& record) {
    const std::size_t count = record.count.load(std::memory_order_acquire);
    for (std::size_t at = 0; at < count; ++at) blocks.push_back(record.blocks[at].load(std::memory_order_acquire));
  });
  std::ranges::sort(blocks);
  return blocks;
}

auto Holds::take_record() -> Record& {
  std::atomic<Record*>& first = records_.own().first;
  for (Record* record = first.load(); record != nullptr; record = record->next) {
    if (record->use.load(std::memory_order_acquire) != Record::Use::free) continue;
    record->use.store(Record::Use::taken, std::memory_order_relaxed);
    return *record;
  }
  auto* const added = new Record;
  added->next = first.load();
  first.store(added);
  return *added;
}

Hold::~Hold() {
  if (record_ == nullptr) return;
  clear_record();
  if (record_->use.exchange(Holds::Record::Use::free) != Holds::Record::Use::outlives_store) return;
  const std::shared_ptr<Holds> last = std::move(record_->owner);  // The record may go with it.
}

}  // namespace pmtree::detail
