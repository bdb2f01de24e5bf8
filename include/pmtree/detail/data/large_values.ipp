#include "pmtree/detail/data/large_values.hpp"

#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

void LargeValues::hold(Ref chain) {
  hold_.add(storage_.holds(), chain);
  prefetch(&storage_.at<OverflowPiece>(chain));
}

std::string_view LargeValues::value_of(Ref chain) {
  if (!hold_.is_open()) fail_closed();
  const auto& first = storage_.at<OverflowPiece>(chain);
  if (first.next() == 0) ahead_.note(storage_, chain, sizeof first + first.key_bytes + first.part_bytes());
  if (!storage_.verified().has(chain)) verify_value(storage_, chain);
  if (const Ref value = first.whole_value(chain)) return hold_.hand_out(value, first.value_bytes);
  reporting_memory(storage_.path(), [&] { joined_.resize(first.value_bytes); });
  read_overflow(storage_, chain, joined_.data());
  return joined_;
}

}  // namespace pmtree::detail
