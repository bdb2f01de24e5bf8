#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "plan/plan.hpp"
#include "plan/request.hpp"

namespace ycsb {

/// Turns a sequence of requests into a plan: it works out each expected result, and deals the operations to threads.
///
/// They are dealt in turn, except that all operations on a key that the phase began without go to one thread. Whether a
/// key is present therefore never depends on how threads interleave, and the requests do not depend on their number.
class Planner {
 public:
  static constexpr std::size_t kMaxPhases = 255;

  /// What the planner knows of one key. The caller keeps one for each, found by record number or by key.
  struct KeyState {
    std::uint8_t version = 0;
    std::uint8_t owned_in_phase = 0;  ///< Counted from 1.
    std::uint16_t owner = 0;
  };

  Planner(KeyType keys, std::size_t value_bytes, std::size_t threads);

  void begin_phase(std::string name, ReadStyle reads, std::uint64_t expected_operations);
  void add(const Request& request, KeyState& state);

  /// Phases without operations are left out.
  Plan finish() &&;

 private:
  void note_new_key(const Request& request);

  Plan plan_;
  std::size_t new_keys_dealt_ = 0;
  std::size_t others_dealt_ = 0;
  Contents contents_;
  using Key = std::pair<std::uint64_t, std::string>;
  Key greatest_;
  Key greatest_before_phase_;
};

}  // namespace ycsb
