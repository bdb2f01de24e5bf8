#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmtree::cli {

/// A number, a string or a tuple of shapes, as a store's type name describes it. It converts between the stored bytes
/// and one text for each number and string in it, which are its leaves.
class Shape {
 public:
  enum class Bytes {
    ordered,  ///< As KeyCodec writes keys.
    native,   ///< As values lie in memory.
  };

  struct Leaf {
    std::string text;
    bool is_number;
  };

  /// Nothing if the name, or any part of it, is not one of pmtree's own.
  [[nodiscard]] static std::optional<Shape> parse(std::string_view name, Bytes bytes);

  [[nodiscard]] bool is_tuple() const { return !fields_.empty(); }
  [[nodiscard]] bool is_string() const { return !is_tuple() && number_ == nullptr; }
  [[nodiscard]] std::size_t leaves() const;
  /// 0 if sizes vary.
  [[nodiscard]] std::size_t fixed_bytes() const;

  /// Appends the encoding of as many of `leaves` as it has room for, and drops those. If they run out, what it appends
  /// is what every key with those leaves starts with, and it returns false. Throws BadInput.
  bool encode(std::span<const std::string>& leaves, std::string& out) const;

  /// Appends the leaves of `bytes`. False if those cannot be of this shape.
  bool decode(std::string_view bytes, std::vector<Leaf>& leaves) const;

 private:
  struct Number;

  static std::optional<Shape> take(std::string_view& name, Bytes bytes, int depth);
  [[nodiscard]] bool delimits(const Shape& field) const;

  const Number* number_ = nullptr;
  Bytes bytes_ = Bytes::ordered;
  std::vector<Shape> fields_;
};

}  // namespace pmtree::cli
