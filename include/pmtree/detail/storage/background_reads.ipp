#include "pmtree/detail/storage/background_reads.hpp"

#include <utility>

namespace pmtree::detail {

auto BackgroundReads::exchange(std::optional<Request> next) noexcept -> std::optional<Request> {
  const std::lock_guard guard(mutex_);
  return std::exchange(waiting_, next);
}

void BackgroundReads::request(const Pool& pool, ByteRange range) noexcept {
  if (!pool.is_sparse()) return;
  if (const std::optional<Request> late = exchange(Request{&pool, range})) late->pool->read_ahead(late->range);
  if (!job_.request()) serve();
}

void BackgroundReads::serve() noexcept {
  const std::lock_guard guard(serving_);
  if (const std::optional<Request> next = exchange(std::nullopt)) next->pool->read_ahead(next->range);
}

void BackgroundReads::cancel() noexcept {
  const std::lock_guard guard(serving_);
  static_cast<void>(exchange(std::nullopt));
}

}  // namespace pmtree::detail
