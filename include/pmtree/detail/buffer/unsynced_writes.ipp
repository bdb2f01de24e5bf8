#include "pmtree/detail/buffer/unsynced_writes.hpp"

namespace pmtree::detail {

void UnsyncedWrites::add(Batch batch) noexcept {
  const std::lock_guard guard(mutex_);
  batches_.splice(batches_.end(), batch);
}

void UnsyncedWrites::forget_up_to(Sequence durable) noexcept {
  Batch forgotten;
  const std::lock_guard guard(mutex_);
  while (!batches_.empty() && batches_.front().back().sequence <= durable) {
    forgotten.splice(forgotten.end(), batches_, batches_.begin());
  }
}

std::optional<Logged> UnsyncedWrites::as_of(Logged write, Sequence visible, Sequence drained) const noexcept {
  Sequence sequence = write.record->sequence;
  const std::lock_guard guard(mutex_);
  for (auto batch = batches_.rbegin(); batch != batches_.rend() && sequence > visible; ++batch) {
    if (sequence < batch->front().sequence) continue;
    const Write& own = (*batch)[sequence - batch->front().sequence];
    if (own.replaced_sequence <= drained) return std::nullopt;
    write = own.replaced;
    sequence = own.replaced_sequence;
  }
  return write;
}

auto UnsyncedWrites::after(Sequence durable) const -> std::vector<Write> {
  std::vector<Write> writes;
  const std::lock_guard guard(mutex_);
  for (const std::vector<Write>& batch : batches_) {
    if (batch.back().sequence > durable) writes.insert(writes.end(), batch.begin(), batch.end());
  }
  return writes;
}

}  // namespace pmtree::detail
