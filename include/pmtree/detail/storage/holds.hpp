// Lets a reader hand large values to user code without copying them. User code must not run under a pin, which would
// stop all reuse of blocks. A Hold stops only the reuse of the blocks that it names, as hazard pointers do.
//
// A value that has been handed out stays readable when its store is closed, and in a child of `fork`, just as a copy
// would. It is copied then, to the same address.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "pmtree/detail/concurrency/per_thread.hpp"
#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/process_stamp.hpp"
#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

class Mapping;

/// A store's. It lasts until the store and the last Hold have gone. A Hold writes to no line that other threads do, so
/// it gets its share of the ownership only when the store goes.
class Holds : public std::enable_shared_from_this<Holds> {
 public:
  /// Enough for a page of the tree and one of the write buffer.
  static constexpr std::size_t kMostBlocks = 128;

  explicit Holds(const AddressMap& addresses);
  Holds(const Holds&) = delete;
  Holds& operator=(const Holds&) = delete;
  ~Holds();

  [[nodiscard]] bool is_open() const noexcept { return open_.load(std::memory_order_relaxed) && !stamp_.inherited(); }
  /// The blocks that are held, ascending. A reader that has been pinned since before a block was freed has added it.
  [[nodiscard]] std::vector<Ref> held() const;

  /// The store is about to unmap its pools.
  void close() noexcept;
  /// Takes over the addresses of the pool with this number, if any values have been handed out from it.
  void inherit(std::size_t pool, Mapping& mapping) noexcept;

 private:
  friend class Hold;
  struct Lines;
  struct Record;
  struct Everyone;

  /// A thread's records, one for each of its Holds that have been in use at once. Any thread may give one back.
  struct Records {
    std::atomic<Record*> first = nullptr;
  };

  [[nodiscard]] Record& take_record();
  template <class F>
  void for_each_record(const F& visit) const;
  template <class F>
  void for_each_handed_out(const F& visit) const;

  const AddressMap& addresses_;
  ProcessStamp stamp_;
  std::atomic<bool> open_ = true;
  PerThread<Records, 64> records_;
  Holds* next_ = nullptr;  // Among the process's open ones.
  std::vector<std::span<std::byte>> inherited_;
};

/// Whole cache lines of a pool, in one word, so that another thread never reads a start with the wrong length.
struct Holds::Lines {
  std::uint64_t pool : 10;
  std::uint64_t first : 28;
  std::uint64_t count : 26;
};

struct alignas(kLineBytes) Holds::Record {
  enum class Use : std::uint8_t { free, taken, outlives_store };

  Record* next = nullptr;
  std::atomic<Use> use = Use::taken;
  std::shared_ptr<Holds> owner;  // While it outlives the store.
  std::atomic<std::size_t> count = 0;
  std::atomic<Lines> handed_out = Lines{};
  std::array<std::atomic<Ref>, kMostBlocks> blocks = {};
};

/// For one thread at a time. It costs nothing until it holds a block.
class Hold {
 public:
  Hold() = default;
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

  /// Keeps the block, and those that were freed as its continuation, from being reused. The caller has been pinned
  /// since it found the block.
  void add(Holds& holds, Ref block);
  void clear() noexcept {
    if (record_ != nullptr) clear_record();
  }

  /// The blocks, in the order in which they were added. Null beyond the last.
  [[nodiscard]] Ref block(std::size_t at) const noexcept;

  /// Whether the blocks can still be read. It holds some.
  [[nodiscard]] bool is_open() const noexcept { return holds_->is_open(); }
  /// Gives these bytes of a held block to user code, until the next call or `clear`.
  [[nodiscard]] std::string_view hand_out(Ref first, std::size_t bytes) noexcept;

 private:
  void clear_record() noexcept;

  const Holds* holds_ = nullptr;
  Holds::Record* record_ = nullptr;
};

inline void Hold::add(Holds& holds, Ref block) {
  if (record_ == nullptr) {
    record_ = &holds.take_record();
    holds_ = &holds;
  }
  const std::size_t count = record_->count.load(std::memory_order_relaxed);
  PMTREE_ASSERT(count < Holds::kMostBlocks, "a hold has room for its blocks");
  record_->blocks[count].store(block, std::memory_order_release);
  record_->count.store(count + 1, std::memory_order_release);
}

inline Ref Hold::block(std::size_t at) const noexcept {
  const bool is_held = record_ != nullptr && at < record_->count.load(std::memory_order_relaxed);
  return is_held ? record_->blocks[at].load(std::memory_order_relaxed) : 0;
}

inline void Hold::clear_record() noexcept {
  record_->handed_out.store({}, std::memory_order_release);
  record_->count.store(0, std::memory_order_release);
}

inline std::string_view Hold::hand_out(Ref first, std::size_t bytes) noexcept {
  const std::uint64_t line = offset_of(first) / kLineBytes;
  const std::uint64_t end = (offset_of(first) + bytes + kLineBytes - 1) / kLineBytes;
  // Without optimization, only a literal mask shows GCC that a field fits.
  record_->handed_out.store({pool_of(first) & 0x3ff, line & 0xfff'ffff, (end - line) & 0x3ff'ffff},
                            std::memory_order_release);
  return {holds_->addresses_.at<char>(first), bytes};
}

}  // namespace pmtree::detail
