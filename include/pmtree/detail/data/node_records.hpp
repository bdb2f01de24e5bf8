#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "pmtree/detail/data/layout.hpp"

namespace pmtree::detail {

/// The records of one node, by slot, with whole keys. They point into the node, which must not change, and into this.
template <NodeLayout Layout>
class NodeRecords {
 public:
  using Record = typename Layout::Record;

  /// The records of an earlier call end here, unless their keys have been released.
  void read(const Storage& storage, const typename Layout::Node& node, std::uint64_t slots) {
    keys_.resize(Layout::key_room(node));
    for (char* next = keys_.data(); slots != 0; slots &= slots - 1) {
      records_[lowest_bit(slots)] = Layout::record(storage, node, lowest_bit(slots), next);
    }
  }

  [[nodiscard]] const Record& operator[](unsigned slot) const noexcept { return records_[slot]; }
  [[nodiscard]] const std::array<Record, kSlots>& by_slot() const noexcept { return records_; }

  /// The records then last as long as the result does.
  [[nodiscard]] std::vector<char> release_keys() noexcept { return std::exchange(keys_, {}); }

 private:
  std::array<Record, kSlots> records_;
  std::vector<char> keys_;
};

}  // namespace pmtree::detail
