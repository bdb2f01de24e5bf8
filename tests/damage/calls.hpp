// A small store with every kind of block, and every public call on it, judged against a model.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>

#include "storage/samples.hpp"

namespace pmtree::testing {

/// How the store came to be.
struct Past {
  const char* name;
  Durability durability;
  bool buffered;
  bool closed;

  /// Whether every answer is promised to be right.
  [[nodiscard]] constexpr bool is_covered() const { return closed || durability != Durability::process; }
};

inline constexpr auto kPasts = std::to_array<Past>({
    {"closed", Durability::deferred, true, true},
    {"killed", Durability::sync, true, false},
    {"killed_unbuffered", Durability::sync, false, false},
    {"closed_in_process", Durability::process, false, true},
    {"killed_in_process", Durability::process, false, false},
});

/// The built-in index has the strings, and the other two have their own names.
struct Holdings {
  ModelOf<Strings> strings;
  ModelOf<Words> words;
  std::set<std::uint64_t> boxes;
};

/// Its pools are sparse.
Holdings build_store(const Past& past, const std::filesystem::path& dir);

/// Any call throws `std::runtime_error` on a wrong answer, or on an Error that is not `corrupt`.
class Caller {
 public:
  static const unsigned kReads;  ///< The calls with lower numbers than this write nothing.
  static const unsigned kCalls;

  /// Opens the store. If that is refused as `corrupt`, every call is. Unless it `judges`, any answer passes.
  /// `holdings` must outlast it.
  Caller(const std::filesystem::path& dir, const Past& past, const Holdings& holdings, bool read_only,
         bool judges = true);
  ~Caller();

  /// `place` says where in the keys. Returns false if the call has thrown `corrupt`.
  bool call(unsigned number, std::uint32_t place);
  /// The share of all keys and boxes that can be looked up.
  [[nodiscard]] double readable_share();

 private:
  class Calls;

  std::unique_ptr<Calls> calls_;
};

}  // namespace pmtree::testing
