#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/storage/schema.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

struct SalvageOptions {
  std::vector<std::filesystem::path> numa_dirs = {};  ///< The source's. The copy lies in one folder.
  std::optional<Schema> schema = {};                  ///< Of the index named "". Used only if no header is left.
  Environment environment = {};
};

struct SalvageReport {
  /// Both ends are included, and are keys of the copy as their KeyCodec writes them. An end that is unset is open.
  struct KeySpan {
    std::optional<std::string> first;
    std::optional<std::string> last;
  };

  struct Problem {
    std::string text;                       ///< Starts with the file.
    std::optional<KeySpan> keys = {};       ///< Where records are missing or doubtful, if that is known.
    std::optional<std::string> index = {};  ///< The name of the index that it concerns, if it concerns one.
  };

  std::map<std::string, Schema> indexes;  ///< Those in the copy, by name.
  std::uint64_t records = 0;              ///< In the copy.
  std::uint64_t doubtful_records = 0;     ///< Those of them that look sound, but may be wrong or out of date.
  std::vector<Problem> problems;          ///< Empty only if nothing was found to be lost or doubtful.
};

/// Copies every readable record of every index of the store in `from`, which it never writes to, into a new store in
/// `to`. Damage goes into the report. It throws if there is no store, if that is open, of a newer format or of unknown
/// types, or if the copy cannot be made.
[[nodiscard]] SalvageReport salvage(const std::filesystem::path& from, const std::filesystem::path& to,
                                    const SalvageOptions& options = {});

}  // namespace pmtree::detail
