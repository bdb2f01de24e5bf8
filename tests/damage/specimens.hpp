// Small stores of every kind, closed or killed, and a view of them that needs no types.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace pmtree::testing {

/// Encoded keys and their values, as store/any_store.hpp names them.
using Records = std::map<std::string, std::string>;

struct Specimen {
  enum Kind : std::uint8_t { words, strings, rtree, many };
  enum End : std::uint8_t { closed, killed, killed_with_log };

  const char* name;
  Kind kind;
  End end;
  bool two_pools = false;

  /// Makes the store, and returns what was written to it. An index that is killed has SMO logs pending, or
  /// writes in the write log.
  Records build(const std::filesystem::path& dir) const;
};

inline constexpr auto kSpecimens = std::to_array<Specimen>({
    {"words", Specimen::words, Specimen::closed},
    {"strings", Specimen::strings, Specimen::closed, true},
    {"rtree", Specimen::rtree, Specimen::closed},
    {"killed_words", Specimen::words, Specimen::killed},
    {"killed_strings", Specimen::strings, Specimen::killed},
    {"killed_rtree", Specimen::rtree, Specimen::killed},
    {"logged_words", Specimen::words, Specimen::killed_with_log},
    {"logged_strings", Specimen::strings, Specimen::killed_with_log},
});

/// Stores of named indexes. One that is killed without a log is in the middle of a drop.
inline constexpr auto kStoreSpecimens = std::to_array<Specimen>({
    {"many", Specimen::many, Specimen::closed},
    {"killed_many", Specimen::many, Specimen::killed},
    {"logged_many", Specimen::many, Specimen::killed_with_log},
});

[[nodiscard]] std::vector<Specimen> all_specimens();

struct Findings {
  std::vector<std::string> problems;  ///< From `check()`, or the message of `corrupt`.
  Records records;                    ///< Read only if there is no problem.
};

/// Opens, checks, reads and closes the store. Any Error but `corrupt` is thrown on.
[[nodiscard]] Findings inspect(const std::filesystem::path& dir);

}  // namespace pmtree::testing
