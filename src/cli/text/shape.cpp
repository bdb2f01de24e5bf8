#include "text/shape.hpp"

#include <array>
#include <cmath>
#include <cstdint>

#include "pmtree/error.hpp"
#include "pmtree/key_codec.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"
#include "text/number.hpp"

namespace pmtree::cli {

struct Shape::Number {
  std::string name;
  std::size_t size;
  void (*encode)(std::string_view text, Bytes bytes, std::string& out);
  std::string (*decode)(std::string_view stored, Bytes bytes);

  template <class T>
  static Number of() {
    const auto encode = [](std::string_view text, Bytes bytes, std::string& out) {
      const std::optional<T> number = parse_number<T>(text);
      if (!number) throw BadInput(quote(text) + " is not a decimal number that fits " + KeyCodec<T>::name());
      if (bytes == Bytes::native) {
        out.append(reinterpret_cast<const char*>(&*number), sizeof(T));
      } else {
        if (std::isnan(*number)) throw BadInput("NaN cannot be a key, as it has no order");
        KeyCodec<T>::encode(*number, out);
      }
    };
    const auto decode = [](std::string_view stored, Bytes bytes) {
      if (bytes == Bytes::ordered) return format_number(KeyCodec<T>::decode(stored));
      T number{};
      stored.copy(reinterpret_cast<char*>(&number), sizeof number);
      return format_number(number);
    };
    return {KeyCodec<T>::name(), sizeof(T), encode, decode};
  }

  static const Number* find(std::string_view name) {
    static const std::array kAll = {of<std::uint8_t>(), of<std::uint16_t>(), of<std::uint32_t>(), of<std::uint64_t>(),
                                    of<std::int8_t>(),  of<std::int16_t>(),  of<std::int32_t>(),  of<std::int64_t>(),
                                    of<float>(),        of<double>()};
    for (const Number& number : kAll) {
      if (number.name == name) return &number;
    }
    return nullptr;
  }
};

std::optional<Shape> Shape::parse(std::string_view name, Bytes bytes) {
  std::optional<Shape> shape = take(name, bytes, 0);
  return name.empty() ? shape : std::nullopt;
}

// Takes one type off the front of `name`.
std::optional<Shape> Shape::take(std::string_view& name, Bytes bytes, int depth) {
  constexpr int kMaxDepth = 8;
  const std::string_view word = name.substr(0, name.find_first_of("(,)"));
  name.remove_prefix(word.size());
  Shape shape;
  shape.bytes_ = bytes;
  shape.number_ = Number::find(word);
  if (shape.number_ != nullptr || word == "bytes") return shape;
  if (word != "tuple" || !name.starts_with('(') || depth == kMaxDepth) return std::nullopt;
  do {
    name.remove_prefix(1);
    std::optional<Shape> field = take(name, bytes, depth + 1);
    if (!field) return std::nullopt;
    shape.fields_.push_back(std::move(*field));
  } while (name.starts_with(','));
  if (!name.starts_with(')')) return std::nullopt;
  name.remove_prefix(1);
  return shape;
}

std::size_t Shape::leaves() const {
  std::size_t count = is_tuple() ? 0 : 1;
  for (const Shape& field : fields_) count += field.leaves();
  return count;
}

std::size_t Shape::fixed_bytes() const {
  std::size_t total = number_ != nullptr ? number_->size : 0;
  for (const Shape& field : fields_) {
    const std::size_t size = field.fixed_bytes();
    if (size == 0) return 0;
    total += size;
  }
  return total;
}

bool Shape::delimits(const Shape& field) const { return &field != &fields_.back() && field.fixed_bytes() == 0; }

bool Shape::encode(std::span<const std::string>& leaves, std::string& out) const {
  if (leaves.empty()) return false;
  if (!is_tuple()) {
    if (is_string()) {
      out += leaves.front();
    } else {
      number_->encode(leaves.front(), bytes_, out);
    }
    leaves = leaves.subspan(1);
  }
  for (const Shape& field : fields_) {
    const std::size_t start = out.size();
    const bool whole = field.encode(leaves, out);
    if (delimits(field)) {
      constexpr std::size_t kTerminatorBytes = 2;
      detail::delimit_field(out, start);
      if (!whole) out.resize(out.size() - kTerminatorBytes);
    }
    if (!whole) return false;
  }
  return true;
}

bool Shape::decode(std::string_view bytes, std::vector<Leaf>& leaves) const {
  if (!is_tuple()) {
    if (!is_string() && bytes.size() != number_->size) return false;
    leaves.push_back({is_string() ? std::string(bytes) : number_->decode(bytes, bytes_), !is_string()});
    return true;
  }
  for (const Shape& field : fields_) {
    if (delimits(field)) {
      try {
        if (!field.decode(detail::take_delimited_field(bytes), leaves)) return false;
      } catch (const Error&) {
        return false;
      }
    } else {
      const std::string_view own = &field == &fields_.back() ? bytes : bytes.substr(0, field.fixed_bytes());
      if (!field.decode(own, leaves)) return false;
      bytes.remove_prefix(own.size());
    }
  }
  return true;
}

}  // namespace pmtree::cli
