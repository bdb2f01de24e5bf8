#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>

#include "pmtree/detail/history/clock.hpp"
#include "pmtree/detail/history/shared_value.hpp"
#include "pmtree/detail/history/slab_heap.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

/// What a key held before one write. A key's records form a chain, newest first. The key's bytes follow the record.
///
/// Its writer *holds* it from before it reads the old value until the write is over, and meanwhile nobody else may
/// write the key. It stamps it with the write's time just before the write shows.
struct UndoRecord {
  struct Delete {
    void operator()(UndoRecord* record) const noexcept {
      const std::size_t bytes = sizeof(UndoRecord) + record->key_bytes;
      record->~UndoRecord();
      SlabHeap::free(record, bytes);
    }
  };
  using Owned = std::unique_ptr<UndoRecord, Delete>;

  /// No thread holds under this number.
  static constexpr std::uint32_t kNobody = UINT32_MAX;
  /// Holds a record that is stamped already, only to keep it from a sweep until its bytes are counted.
  static constexpr std::uint32_t kDrainer = kNobody - 1;

  [[nodiscard]] static Owned make(SlabHeap& heap, std::string_view key, std::uint32_t holder) {
    Owned record(new (heap.allocate(sizeof(UndoRecord) + key.size())) UndoRecord);
    record->holder.store(holder, std::memory_order_relaxed);
    record->key_bytes = static_cast<std::uint16_t>(key.size());
    append_bytes(reinterpret_cast<char*>(record.get() + 1), key);
    return record;
  }

  [[nodiscard]] std::string_view key() const noexcept { return {reinterpret_cast<const char*>(this + 1), key_bytes}; }
  [[nodiscard]] bool is_held() const noexcept { return holder.load(std::memory_order_acquire) != 0; }
  /// Without the value, which only its holder may look at until it is stamped.
  [[nodiscard]] std::size_t own_bytes() const noexcept { return SlabHeap::block_bytes(sizeof *this + key_bytes); }
  [[nodiscard]] std::size_t memory_bytes() const noexcept { return own_bytes() + value.heap_bytes(); }

  /// The time of the last write in this chain, or 0.
  [[nodiscard]] Time last_stamp() const noexcept {
    for (const UndoRecord* record = this; record != nullptr; record = record->older.load(std::memory_order_acquire)) {
      if (const Time own = record->stamp.load(std::memory_order_acquire); own != 0) return own;
    }
    return 0;
  }

  /// The record in this chain that says what the key held at `time`, or null if it has not been written since.
  [[nodiscard]] const UndoRecord* version_at(Time time) const noexcept {
    const UndoRecord* found = nullptr;
    for (const UndoRecord* record = this; record != nullptr; record = record->older.load(std::memory_order_acquire)) {
      const Time own = record->stamp.load(std::memory_order_acquire);
      if (own == 0) continue;
      if (own <= time) break;
      found = record;
    }
    return found;
  }

  /// Whether anyone but `self` has written the key since `time`, or is about to.
  [[nodiscard]] bool has_changed_since(Time time, std::uint32_t self) const noexcept {
    for (const UndoRecord* record = this; record != nullptr; record = record->older.load(std::memory_order_acquire)) {
      const std::uint32_t writer = record->holder.load(std::memory_order_acquire);
      if (writer == self) continue;
      if (writer != 0 && writer != kDrainer) return true;
      if (const Time own = record->stamp.load(std::memory_order_acquire); own != 0) return own > time;
    }
    return false;
  }

  std::atomic<Time> stamp = 0;  ///< 0 until the write shows, and for good if it never does.
  std::atomic<UndoRecord*> older = nullptr;
  std::atomic<std::uint32_t> holder = 0;  ///< One more than its writer's thread number, or 0.
  std::uint16_t key_bytes = 0;
  SharedValue value;
};
static_assert(sizeof(UndoRecord) == 32);

}  // namespace pmtree::detail
