#pragma once

// A plan holds every operation of a run, with its expected result, so that the timed loop only streams through memory.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "input/workload.hpp"
#include "plan/request.hpp"

namespace ycsb {

struct Operation {
  std::uint64_t key;  ///< The key itself, or its offset in the lane's text.
  std::uint32_t scan_length;
  std::uint16_t key_size;
  Kind kind;
  std::uint8_t version;  ///< The key's version before the operation; 0 if the key is absent.
};
static_assert(sizeof(Operation) == 16);

/// One thread's share of a phase.
struct Lane {
  std::vector<Operation> operations;
  std::string text;  ///< String keys, one after another in the order of use.
};

/// A summary of what a store must hold.
struct Contents {
  std::uint64_t records = 0;
  std::uint64_t payload_bytes = 0;  ///< Of the keys and values.
  std::uint64_t tag_sum = 0;
  std::uint64_t version_sum = 0;
};

/// The load, or one workload.
struct Phase {
  std::string name;
  ReadStyle reads;
  std::vector<Lane> lanes;
  std::uint64_t operations = 0;
  std::array<std::uint64_t, kKinds> counts = {};  ///< By `Kind`.
  bool writes = false;

  /// The tags, sorted, of the keys that can be the store's greatest during this phase. A short scan must end on one.
  std::vector<std::uint64_t> last_tags;
  Contents after;
};

struct Plan {
  KeyType keys = KeyType::string;
  std::size_t value_bytes = 8;
  std::size_t threads = 1;
  std::size_t longest_key = 0;
  std::vector<Phase> phases;  ///< They run in this order on one store.

  /// The keys and values that the store ends up with.
  [[nodiscard]] std::uint64_t payload_bytes() const { return phases.back().after.payload_bytes; }
};

}  // namespace ycsb
