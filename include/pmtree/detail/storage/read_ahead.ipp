#include "pmtree/detail/storage/read_ahead.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {
namespace {

/// Asking costs a system call even if all is cached, so a short scan does not.
constexpr std::uint64_t kLeastInOrderBytes = std::uint64_t{64} << 10;
/// From here on another thread asks, which takes a longer lead.
constexpr std::uint64_t kFarAheadBytes = std::uint64_t{4} << 20;
constexpr std::uint64_t kMostAheadBytes = std::uint64_t{16} << 20;

}  // namespace

void ReadAhead::note(const Storage& storage, Ref ref, std::uint64_t bytes) noexcept {
  if (ref == last_) return;
  const Ref last = std::exchange(last_, ref);
  const bool forward = ref >= last;
  const std::uint64_t step = forward ? ref - last : last - ref;
  const bool in_order = step <= 2 * std::max({std::exchange(last_bytes_, bytes), bytes, std::uint64_t{kPageBytes}});
  in_order_ = in_order ? std::min(in_order_ + bytes, kMostAheadBytes) : in_order_ / 2;
  if (in_order_ < kLeastInOrderBytes) return around_.note(storage, ref);
  if (!storage.pools().contains(ref, 1)) return;

  // It asks again when half of what it asked for is left.
  const std::uint64_t behind = std::min(offset_of(ref), in_order_);
  if (ref >= asked_from_ && ref < asked_to_ &&
      (!in_order || (forward ? ref + in_order_ / 2 <= asked_to_ : ref - behind / 2 >= asked_from_))) {
    return;
  }
  const bool goes_on = ref >= asked_from_ && ref < asked_to_;
  const Ref from = !forward && in_order ? ref - behind : goes_on ? asked_to_ : ref;
  const Ref to = forward || !in_order ? ref + bytes + in_order_ : goes_on ? asked_from_ : ref + bytes;
  const Pool& pool = storage.pools()[pool_of(ref)];
  const ByteRange range = {offset_of(from), offset_of(to)};
  const bool is_far_ahead = goes_on && in_order_ >= kFarAheadBytes;
  is_far_ahead ? storage.pools().background_reads().request(pool, range) : pool.read_ahead(range);
  asked_from_ = goes_on ? std::min(asked_from_, from) : from;
  asked_to_ = goes_on ? std::max(asked_to_, to) : to;
}

}  // namespace pmtree::detail
