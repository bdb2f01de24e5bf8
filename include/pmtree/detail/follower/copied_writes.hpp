#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "pmtree/detail/buffer/memtable.hpp"

namespace pmtree::detail {

/// A private copy of a stretch of the write log. A reader must keep up with all that the writer does, so adding a
/// record only enters it in a hash table. It is sorted into a memtable if a scan asks for that.
///
/// Entering a record takes two cache misses, for its slot and for the record that this holds. So the last few records
/// wait in a queue while those are fetched.
///
/// One thread at a time may call it, and any number may `find` beside that one.
class CopiedWrites {
 public:
  /// It has room for all the records of a log of that size.
  CopiedWrites(Sequence first, std::size_t log_bytes, const Environment& environment);

  [[nodiscard]] Sequence first() const noexcept { return first_; }
  [[nodiscard]] Sequence last() const noexcept { return last_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_; }

  /// Where the next record is to be copied.
  [[nodiscard]] std::span<std::byte> room() const noexcept { return {records_.get() + used_, capacity_ - used_}; }
  void add(const Logged& write);
  /// Lets `find` see all that has been added.
  void flush() noexcept;

  struct Key {
    Key(Owner own_owner, std::string_view own_bytes) noexcept
        : owner(own_owner),
          bytes(own_bytes),
          hash(mix(owner ^ (bytes.size() <= 8 ? leading_word(bytes) : hash_bytes(bytes.data(), bytes.size()))) >> 32) {}

    Owner owner;
    std::string_view bytes;
    std::uint64_t hash;
  };
  void prefetch_for(const Key& key) const noexcept { prefetch(&home_of(key.hash)); }
  /// The latest write to the key.
  [[nodiscard]] std::optional<Logged> find(const Key& key) const noexcept;
  /// Null if the index has no writes here.
  [[nodiscard]] const Memtable* sorted(Owner owner);

 private:
  /// Open addressing. A slot has the upper half of a hash, and below it the record's place in words plus one.
  using Slots = std::vector<Word>;

  [[nodiscard]] Logged write_in(std::uint64_t slot) const noexcept;
  [[nodiscard]] Logged write_at(std::size_t offset) const noexcept;
  [[nodiscard]] const Word& home_of(std::uint64_t hash) const noexcept {
    const Slots& slots = *slots_.load(std::memory_order_acquire);
    return slots[hash & (slots.size() - 1)];
  }
  [[nodiscard]] bool holds(std::uint64_t slot, Owner owner, std::string_view key) const noexcept;
  /// The place and the contents of the key's slot, or else of the empty one that it would take.
  [[nodiscard]] std::pair<std::size_t, std::uint64_t> probe(const Slots& slots, std::uint64_t hash, Owner owner,
                                                            std::string_view key) const noexcept;
  void enter(std::uint64_t slot) noexcept;
  void grow();

  const Sequence first_;
  std::atomic<Sequence> last_;
  const std::size_t capacity_;
  const std::unique_ptr<std::byte[]> records_;
  std::size_t used_ = 0;

  std::atomic<const Slots*> slots_ = nullptr;
  std::vector<std::unique_ptr<Slots>> all_slots_;  // One that has been outgrown stays readable.
  std::size_t keys_ = 0;
  std::array<std::uint64_t, 8> queue_ = {};  // Of slots.
  std::size_t added_ = 0;

  Memtable::Shared shared_;
  std::map<Owner, Memtable> memtables_;
  std::size_t sorted_bytes_ = 0;
};

}  // namespace pmtree::detail
