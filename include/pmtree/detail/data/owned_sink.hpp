#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "pmtree/detail/data/layout.hpp"
#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

/// Receives a value from `Layout::read_value`, which may be called more than once, and keeps it as it is stored.
template <NodeLayout Layout>
class OwnedSink {
 public:
  void take(std::uint64_t word) noexcept { value_ = word; }
  /// The bytes may be changing.
  void take(std::string_view bytes) { racy_copy(room(bytes.size()), bytes.data(), bytes.size()); }
  /// Unlike `room`, it does not first fill the string with zeros.
  void take_settled(std::string_view bytes) {
    reporting_memory("get", [&] { value_.assign(bytes); });
  }
  [[nodiscard]] char* room(std::size_t size) {
    reporting_memory("get", [&] { value_.resize(size); });
    return value_.data();
  }
  [[nodiscard]] typename Layout::OwnedValue result() noexcept { return std::move(value_); }

 private:
  typename Layout::OwnedValue value_ = {};
};

}  // namespace pmtree::detail
