#include "json_lines.hpp"

#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

std::string as_hex(std::string_view bytes) {
  std::string text = R"({"hex":")";
  append_hex(text, bytes);
  return text + "\"}";
}

std::string as_json(const Shape::Leaf& leaf) {
  // Numbers keep the digits that `scan` prints. JSON has none for "inf" and "nan", which become strings.
  if (leaf.is_number && leaf.text.find('n') == std::string::npos) return leaf.text;
  try {
    return nlohmann::json(leaf.text).dump();
  } catch (const nlohmann::json::type_error&) {  // It is not UTF-8.
    return as_hex(leaf.text);
  }
}

std::string as_json(std::span<const Shape::Leaf> leaves) {
  std::string text;
  for (const Shape::Leaf& leaf : leaves) text += (text.empty() ? '[' : ',') + as_json(leaf);
  return text + ']';
}

std::string as_json(const FieldType& type, std::string_view bytes) {
  const auto leaves = type.leaves_of(bytes);
  if (!leaves) return as_hex(bytes);
  return type.is_tuple() ? as_json(*leaves) : as_json(leaves->front());
}

}  // namespace

void append_json_line(std::string& out, const RecordType& type, std::string_view key,
                      std::optional<std::string_view> value) {
  out += R"({"key":)" + as_json(type.key, key);
  if (value) out += R"(,"value":)" + as_json(type.value, *value);
  out += "}\n";
}

std::string entry_as_json(std::string_view text) {
  std::vector<Shape::Leaf> numbers;
  for (std::size_t space = 0; (space = text.find(' ')) != std::string_view::npos; text.remove_prefix(space + 1)) {
    numbers.push_back({std::string(text.substr(0, space)), true});
  }
  const std::span<const Shape::Leaf> corners(numbers);
  return R"({"min":)" + as_json(corners.first(corners.size() / 2)) + R"(,"max":)" +
         as_json(corners.last(corners.size() / 2)) + R"(,"id":)" + std::string(text) + '}';
}

}  // namespace pmtree::cli
