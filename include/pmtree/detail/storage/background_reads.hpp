#pragma once

#include <mutex>
#include <optional>

#include "pmtree/detail/concurrency/background_job.hpp"
#include "pmtree/detail/storage/pool.hpp"

namespace pmtree::detail {

/// Reads and maps pages ahead of long scans, on a thread of its own. The kernel allocates cold pages one by one during
/// the call that asks for them, and maps a few at each fault, which together take much of a scan's time.
class BackgroundReads {
 public:
  explicit BackgroundReads(bool may_run) : job_(may_run, [this] { serve(); }) {}

  /// If the thread has yet to begin the last request, the caller starts the reads for that one. So a busy machine
  /// makes a scan no slower than it would be alone.
  void request(const Pool& pool, ByteRange range) noexcept;
  /// After this no pool is in use. Nobody is making a request.
  void cancel() noexcept;

 private:
  struct Request {
    const Pool* pool;
    ByteRange range;
  };

  [[nodiscard]] std::optional<Request> exchange(std::optional<Request> next) noexcept;
  void serve() noexcept;

  std::mutex serving_;
  std::mutex mutex_;
  std::optional<Request> waiting_;
  BackgroundJob job_;
};

}  // namespace pmtree::detail
