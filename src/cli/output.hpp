#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "commands.hpp"

namespace pmtree::cli {

/// Writes to standard output at once. Throws std::system_error, so that a full disk cannot pass for a whole dump.
void print(std::string_view text);

/// Writes "pmtree: " and `message` to standard error, on a line of its own.
void complain(std::string_view message);

/// Says what a command that works through a file has `done`, and if it stopped at a fault, that first.
[[nodiscard]] Exit conclude(const std::string& done, const std::optional<std::string>& fault);

/// Such as "1 record" or "2 records".
[[nodiscard]] std::string count_of(std::uint64_t count, std::string_view noun);

}  // namespace pmtree::cli
