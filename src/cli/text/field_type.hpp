#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/shape.hpp"

namespace pmtree::cli {

/// The type of a store's keys or of its values, and their text. A string is itself, a number is decimal, a tuple is its
/// elements as in a line of CSV, and any other type is 0x and its bytes in hex. What refuses throws BadInput.
class FieldType {
 public:
  /// `name` and `fixed_bytes` are as the store records them. If `fixed_bytes` is 0, the name decides.
  [[nodiscard]] static FieldType key(std::string_view name, std::size_t fixed_bytes = 0);
  [[nodiscard]] static FieldType value(std::string_view name, std::size_t fixed_bytes = 0);

  /// Whether the name alone says how a store of this type is laid out.
  [[nodiscard]] bool is_built_in() const;
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_string() const { return shape_ && shape_->is_string(); }
  [[nodiscard]] bool is_tuple() const { return shape_ && shape_->is_tuple(); }
  [[nodiscard]] bool is_number() const { return shape_ && !is_string() && !is_tuple(); }
  /// 0 if sizes vary.
  [[nodiscard]] std::size_t fixed_bytes() const { return fixed_bytes_; }

  /// From unescaped text to stored bytes.
  [[nodiscard]] std::string parse(std::string text) const;
  /// Likewise, but takes the first elements of a tuple, or the first bytes of hex.
  [[nodiscard]] std::string parse_start(std::string text) const;

  /// The numbers and strings in stored bytes. Nothing if the type is not made of those, or the bytes cannot be of it.
  [[nodiscard]] std::optional<std::vector<Shape::Leaf>> leaves_of(std::string_view bytes) const;
  /// From stored bytes to escaped text. Bytes that cannot be of this type are shown in hex.
  void append_escaped_text(std::string& out, std::string_view bytes) const;

  /// Refuses stored bytes that a program could not have written.
  void validate(std::string_view bytes) const;

  /// A reader calls refuse_too_long() as soon as it has more stored bytes, or more unescaped text, than these.
  [[nodiscard]] std::size_t max_bytes() const { return max_bytes_; }
  [[nodiscard]] std::size_t max_text_bytes() const;
  [[noreturn]] void refuse_too_long() const;

 private:
  FieldType(std::string_view role, std::string_view name, std::optional<Shape> shape, std::size_t fixed_bytes,
            std::size_t limit);

  [[nodiscard]] std::string encode(std::string text, bool whole) const;
  void validate_size(std::string_view bytes) const;

  std::string role_;
  std::string name_;
  std::optional<Shape> shape_;
  std::size_t fixed_bytes_;
  std::size_t max_bytes_;
};

}  // namespace pmtree::cli
