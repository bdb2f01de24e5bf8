// A linearizability checker for the calls on one key. Linearizability is local: a history of the whole index has it
// exactly if each key's history has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pmtree::testing {

/// As a value: the key is not there.
inline constexpr std::uint64_t kAbsent = 0;

/// What a call's result says of the value that it met.
struct Met {
  enum Relation : std::uint8_t { anything, exactly, other_than };

  Relation relation = anything;
  std::uint64_t value = kAbsent;

  [[nodiscard]] static Met is(std::uint64_t value, bool equal = true) { return {equal ? exactly : other_than, value}; }
  [[nodiscard]] bool allows(std::uint64_t actual) const {
    return relation == anything || (actual == value) == (relation == exactly);
  }
};

struct Call {
  std::uint64_t began;
  std::uint64_t ended;
  Met met = {};
  std::optional<std::uint64_t> wrote = {};
};

/// Nothing if the calls, on a key that starts absent, can each be given an instant between its start and its end at
/// which its result is right. Otherwise, the calls at which every order gets stuck.
[[nodiscard]] std::optional<std::string> find_violation(std::vector<Call> calls);

}  // namespace pmtree::testing
