#pragma once

#include <array>
#include <string>
#include <string_view>

#include "pmtree/detail/data/large_values.hpp"
#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

/// Receives a value from `PackedLayout::read_value`, and leaves a large one where it is.
class ViewSink {
 public:
  explicit ViewSink(const Storage& storage) noexcept : large_(storage) {}

  /// The bytes may be changing.
  void take(std::string_view bytes) { racy_copy(room(bytes.size()), bytes.data(), bytes.size()); }
  [[nodiscard]] char* room(std::size_t size) {
    if (size > short_.size()) reporting_memory("read", [&] { long_.resize(size); });
    char* const copy = size > short_.size() ? long_.data() : short_.data();
    copied_ = {copy, size};
    return copy;
  }
  void take_chain(Ref chain) {
    reporting_memory("read", [&] { large_.hold(chain); });
    chain_ = chain;
  }

  /// It lasts as long as the sink.
  [[nodiscard]] std::string_view result() { return chain_ != 0 ? large_.value_of(chain_) : copied_; }

 private:
  LargeValues large_;
  Ref chain_ = 0;
  std::string_view copied_;
  std::array<char, PackedLayout::kOverflows> short_;
  std::string long_;  // For a value from the write log.
};

}  // namespace pmtree::detail
