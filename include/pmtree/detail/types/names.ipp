#include <array>
#include <cstddef>

#include "pmtree/error.hpp"
#include "pmtree/options.hpp"

namespace pmtree {
namespace {

constexpr std::array<std::string_view, 13> kErrcNames = {
    "not_found",        "locked", "type_mismatch", "unsupported", "corrupt",  "too_large", "no_space",
    "invalid_argument", "io",     "closed",        "read_only",   "conflict", "expired"};
constexpr std::array<std::string_view, 6> kDurabilityNames = {"automatic", "adr",      "eadr",
                                                              "sync",      "deferred", "process"};

}  // namespace

std::string_view to_string(Errc code) noexcept {
  const auto index = static_cast<std::size_t>(code) - 1;
  return index < kErrcNames.size() ? kErrcNames[index] : "unknown";
}

std::string_view to_string(Durability durability) noexcept {
  const auto index = static_cast<std::size_t>(durability);
  return index < kDurabilityNames.size() ? kDurabilityNames[index] : "unknown";
}

std::optional<Durability> parse_durability(std::string_view name) noexcept {
  for (std::size_t index = 0; index < kDurabilityNames.size(); ++index) {
    if (kDurabilityNames[index] == name) return static_cast<Durability>(index);
  }
  return std::nullopt;
}

}  // namespace pmtree
