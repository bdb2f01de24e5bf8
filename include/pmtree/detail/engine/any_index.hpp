#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pmtree/detail/engine/table_handle.hpp"
#include "pmtree/detail/platform/function_ref.hpp"

namespace pmtree::detail {

/// An index whose types are known only at run time. Keys are the bytes that their KeyCodec writes, and values their own
/// bytes. One of the wrong size for its type is `invalid_argument`. Otherwise it behaves as Index does.
class AnyIndex {
 public:
  /// A put, or without a value an erase.
  struct Change {
    std::string_view key;
    std::optional<std::string_view> value;
  };

  class Cursor {
   public:
    virtual ~Cursor() = default;
    virtual void seek(std::string_view key) = 0;
    virtual void seek_for_prev(std::string_view key) = 0;
    virtual void seek_first() = 0;
    virtual void seek_last() = 0;
    virtual void next() = 0;
    virtual void prev() = 0;
    [[nodiscard]] virtual bool valid() const = 0;
    [[nodiscard]] virtual std::string_view key() = 0;
    [[nodiscard]] virtual std::string_view value() = 0;
  };

  /// `schema` comes from `schema_of`, or describes a new index.
  [[nodiscard]] static std::unique_ptr<AnyIndex> open(const Store& store, std::string_view name, const Schema& schema);

  virtual ~AnyIndex() = default;

  [[nodiscard]] virtual std::optional<std::string> get(std::string_view key) = 0;
  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual bool erase(std::string_view key) = 0;
  virtual std::size_t erase_range(std::string_view from, std::string_view to) = 0;
  virtual void apply(std::span<const Change> changes) = 0;
  /// A scan of all records, which is quicker than a cursor.
  virtual void for_each(FunctionRef<void(std::string_view key, std::string_view value)> visit) = 0;
  /// A cursor may seek to bytes of any length.
  [[nodiscard]] virtual std::unique_ptr<Cursor> cursor() = 0;
  /// One that reads no value.
  [[nodiscard]] virtual std::unique_ptr<Cursor> key_cursor() = 0;
  [[nodiscard]] virtual std::uint64_t size() = 0;
};

}  // namespace pmtree::detail
