#include "pmtree/detail/storage/background_reads.hpp"

#include <utility>

namespace pmtree::detail {

auto BackgroundReads::exchange(std::optional<Request> next) noexcept -> std::optional<Request> {
  const std::lock_guard guard(mutex_);
  return std::exchange(waiting_, next);
}

void BackgroundReads::request(const Pool& pool, ByteRange range) noexcept {
  if (!pool.is_sparse()) return;
  const auto read = [](std::optional<Request> own) {
    if (own) own->pool->read_used_ahead(own->range);
  };
  read(exchange(Request{&pool, range}));
  if (!job_.request()) read(exchange(std::nullopt));
}

void BackgroundReads::serve() noexcept {
  const std::lock_guard guard(serving_);
  const std::optional<Request> next = exchange(std::nullopt);
  if (!next) return;
  next->pool->read_used_ahead(next->range);
  next->pool->map_used_ahead(next->range);
}

void BackgroundReads::cancel() noexcept {
  const std::lock_guard guard(serving_);
  static_cast<void>(exchange(std::nullopt));
}

}  // namespace pmtree::detail
