#include "text/field_type.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "pmtree/detail/data/overflow.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"
#include "text/number.hpp"

namespace pmtree::cli {
namespace {

// The N of "raw<N>", or 0.
std::size_t raw_bytes(std::string_view name) {
  if (!name.starts_with("raw<") || !name.ends_with('>')) return 0;
  return parse_number<std::uint32_t>(name.substr(4, name.size() - 5)).value_or(0);
}

std::string join_elements(const std::vector<Shape::Leaf>& leaves) {
  std::string text;
  for (const Shape::Leaf& leaf : leaves) {
    const std::string& element = leaf.text;
    if (&leaf != &leaves.front()) text += ',';
    if (element.find_first_of(",\"") == std::string::npos) {
      text += element;
      continue;
    }
    text += '"';
    for (const char byte : element) text.append(byte == '"' ? 2 : 1, byte);
    text += '"';
  }
  return text;
}

std::vector<std::string> split_elements(std::string_view text) {
  std::vector<std::string> elements(1);
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ',' && !quoted) {
      elements.emplace_back();
    } else if (text[at] != '"') {
      elements.back() += text[at];
    } else if (quoted && text.substr(at).starts_with("\"\"")) {
      elements.back() += text[++at];
    } else if (quoted || elements.back().empty()) {
      quoted = !quoted;
    } else {
      throw BadInput("a quote inside an element of " + quote(text) + "; double it, and put the element in quotes");
    }
  }
  if (quoted) throw BadInput("a quote is not closed in " + quote(text));
  return elements;
}

std::string parse_hex(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  std::string bytes;
  for (std::size_t at = 0; at < text.size(); at += 2) {
    bytes += hex_byte(text[at], at + 1 < text.size() ? text[at + 1] : '\n');
  }
  return bytes;
}

}  // namespace

FieldType::FieldType(std::string_view role, std::string_view name, std::optional<Shape> shape, std::size_t fixed_bytes,
                     std::size_t limit)
    : role_(role),
      name_(name),
      shape_(std::move(shape)),
      fixed_bytes_(fixed_bytes == 0 && shape_ ? shape_->fixed_bytes() : fixed_bytes),
      max_bytes_(fixed_bytes_ == 0 ? limit : std::min(fixed_bytes_, limit)) {}

FieldType FieldType::key(std::string_view name, std::size_t fixed_bytes) {
  return {"key", name, Shape::parse(name, Shape::Bytes::ordered), fixed_bytes, detail::kMaxKeyBytes};
}

FieldType FieldType::value(std::string_view name, std::size_t fixed_bytes) {
  std::optional<Shape> shape = Shape::parse(name, Shape::Bytes::native);
  if (shape && shape->is_tuple()) shape.reset();
  return {"value", name, std::move(shape), fixed_bytes == 0 ? raw_bytes(name) : fixed_bytes, detail::kMaxValueBytes};
}

bool FieldType::is_built_in() const {
  return shape_ || (fixed_bytes_ != 0 && fixed_bytes_ == max_bytes_ && raw_bytes(name_) != 0);
}

std::string FieldType::parse(std::string text) const {
  std::string bytes = encode(std::move(text), /*whole=*/true);
  validate_size(bytes);
  return bytes;
}

std::string FieldType::parse_start(std::string text) const { return encode(std::move(text), /*whole=*/false); }

std::string FieldType::encode(std::string text, bool whole) const try {
  if (is_string()) return text;
  if (!shape_) return parse_hex(text);
  const std::vector<std::string> elements = shape_->is_tuple() ? split_elements(text) : std::vector{text};
  std::span<const std::string> left(elements);
  std::string bytes;
  if (const bool enough = shape_->encode(left, bytes); (whole && !enough) || !left.empty()) {
    throw BadInput("expected " + std::to_string(shape_->leaves()) + " elements with commas between, but found " +
                   std::to_string(elements.size()));
  }
  return bytes;
} catch (const BadInput& error) {
  throw BadInput("the " + role_ + " is not a valid " + escape(name_) + ": " + error.what());
}

std::optional<std::vector<Shape::Leaf>> FieldType::leaves_of(std::string_view bytes) const {
  std::vector<Shape::Leaf> leaves;
  if (!shape_ || !shape_->decode(bytes, leaves)) return std::nullopt;
  return leaves;
}

void FieldType::append_escaped_text(std::string& out, std::string_view bytes) const {
  if (is_string()) return append_escaped(out, bytes);
  if (const auto leaves = leaves_of(bytes)) return append_escaped(out, join_elements(*leaves));
  out += "0x";
  append_hex(out, bytes);
}

void FieldType::validate(std::string_view bytes) const {
  validate_size(bytes);
  if (!shape_ || is_string() || role_ == "value") return;
  // Each key has one encoding. Any other bytes would be a key that no lookup finds.
  if (const auto leaves = leaves_of(bytes); !leaves || parse(join_elements(*leaves)) != bytes) {
    throw BadInput("the key's bytes are not the encoding of any " + escape(name_));
  }
}

void FieldType::validate_size(std::string_view bytes) const {
  if (bytes.size() > max_bytes_) refuse_too_long();
  if (bytes.size() < fixed_bytes_) {
    throw BadInput("the " + role_ + " is too short: type " + escape(name_) + " takes " + std::to_string(fixed_bytes_) +
                   " bytes");
  }
}

// Hex and doubled quotes take twice their bytes, and a number more still.
std::size_t FieldType::max_text_bytes() const { return is_string() ? max_bytes_ : 2 * max_bytes_ + 4096; }

void FieldType::refuse_too_long() const {
  throw BadInput("the " + role_ + " is too long: type " + escape(name_) + " takes at most " +
                 std::to_string(max_bytes_) + " bytes");
}

}  // namespace pmtree::cli
