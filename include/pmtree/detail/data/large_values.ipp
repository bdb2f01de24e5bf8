#include "pmtree/detail/data/large_values.hpp"

#include <algorithm>

#include "pmtree/detail/data/overflow.hpp"
#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

/// The ends of values are fetched in bursts. A prefetch holds up what follows it until its page has been looked up, and
/// only those that come together share that wait.
constexpr std::size_t kValuesInABurst = 16;
constexpr std::size_t kLeastValuesAhead = 2;

}  // namespace

/// The values lie anywhere, and the caller's misses would come one after another. A header that has not been verified
/// is left alone, since it may be damaged, or cost a read of the disk.
void LargeValues::prefetch_following() noexcept {
  // A caller that has read only a few is likely to stop soon.
  for (const std::size_t end = std::min({held_, 3 * read_, read_ + kValuesInABurst}); prefetched_ < end;
       ++prefetched_) {
    const Ref chain = hold_.block(prefetched_);
    ahead_.around().note(storage_, chain);  // Once the header has been read, its page no longer tells.
    if (!storage_.verified().has(chain)) continue;
    const auto& first = storage_.at<OverflowPiece>(chain);
    if (const Ref value = first.whole_value(chain)) {
      prefetch(&storage_.at<char>(value));
      prefetch(&storage_.at<char>(value) + first.value_bytes - 1);
    }
  }
}

std::string_view LargeValues::value_of(Ref chain) {
  if (!hold_.is_open()) fail_closed();
  if (const Ref later = hold_.block(read_ + kHeadersAhead)) prefetch(&storage_.at<OverflowPiece>(later));
  if (++read_ + kLeastValuesAhead > prefetched_) prefetch_following();
  const auto& first = storage_.at<OverflowPiece>(chain);
  note_value(storage_, chain, first, ahead_);
  if (!storage_.verified().has(chain)) {
    verify_value(storage_, chain);
  } else if (first.value_bytes > kMostBytesWithoutAsking) {
    read_value_ahead(storage_, chain, first, first.whole_value(chain) == 0);
  }
  if (const Ref value = first.whole_value(chain)) return hold_.hand_out(value, first.value_bytes);
  reporting_memory(storage_.path(), [&] { joined_.resize(first.value_bytes); });
  read_overflow(storage_, chain, joined_.data());
  return joined_;
}

}  // namespace pmtree::detail
