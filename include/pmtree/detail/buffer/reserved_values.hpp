// Large values that the log only points to. They are written once, into reserved blocks that a drain then allocates.
//
// Nothing orders such a value with its record until the log is synced, so after a power loss a record counts only if
// its value has its checksum. Once the root says that the record was durable, the value is no longer needed for that,
// and only then may its blocks be linked or reused.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pmtree/detail/buffer/index_buffer.hpp"
#include "pmtree/detail/buffer/log_format.hpp"

namespace pmtree::detail {

/// The block's header and key, as they must be in front of a value that `change` points to.
[[nodiscard]] std::string overflow_header_for(const Change& change);
/// The start of that.
[[nodiscard]] OverflowPiece first_piece_for(const Change& change) noexcept;

/// The large values of one batch, from when they are written until the log has their records.
class WrittenValues {
 public:
  explicit WrittenValues(Storage& storage) noexcept : storage_(storage) {}
  WrittenValues(const WrittenValues&) = delete;
  WrittenValues& operator=(const WrittenValues&) = delete;
  /// Gives their blocks back, unless they have been handed over.
  ~WrittenValues();

  /// Writes the value of each of `changes` that has at least `least_bytes`, and makes it point there. Returns false if
  /// there is no room for one in a single stretch.
  [[nodiscard]] bool write(std::span<Change> changes, std::size_t least_bytes);
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  void hand_over() noexcept { pointers_.clear(); }

 private:
  Storage& storage_;
  std::vector<ValuePointer> pointers_;
  std::uint64_t bytes_ = 0;
};

/// The values of one set of memtables whose blocks are still only reserved. The set's locks guard it.
class ReservedValues {
 public:
  /// After this, adding so many cannot fail.
  void make_room(std::size_t count);
  void add(const LogRecord& record, const IndexBuffer& index) noexcept;
  /// For a record that an earlier run logged. Does nothing if a drain has linked its value, and throws `corrupt` if
  /// that is lost.
  void reserve_again(Storage& storage, const LogRecord& record, const IndexBuffer& index);

  [[nodiscard]] bool is_reserved(Ref first) noexcept;
  /// A drain has allocated its blocks.
  void mark_linked(Ref first) noexcept;

  /// Frees those that no memtable still gives for their key. The log is durable, and its root says so.
  void retire_superseded(Storage& storage);
  /// The index has been dropped, which supersedes its values.
  void disown(const IndexBuffer& index) noexcept;
  /// Frees the rest. Their records are drained.
  void retire_all(Storage& storage);

 private:
  struct Value {
    Ref first;
    const LogRecord* record;
    const IndexBuffer* index;  // Null once that has been dropped.
    bool is_reserved = true;
  };

  [[nodiscard]] Value* find(Ref first) noexcept;
  template <class F>
  void retire_if(Storage& storage, const F& condition);

  std::vector<Value> values_;
  bool is_sorted_ = true;
};

/// Whether the value that `change` points to is whole. Safe for any pointer.
[[nodiscard]] bool has_value(const Storage& storage, const Change& change);

}  // namespace pmtree::detail
