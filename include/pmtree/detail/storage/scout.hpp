#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "pmtree/detail/concurrency/background_job.hpp"
#include "pmtree/detail/storage/verifier.hpp"

namespace pmtree::detail {

/// Goes ahead of a drain on a thread of its own. It reads and maps the chunks that the drain will be the first to
/// change, and verifies their seals and nodes. It writes nothing, and the drain does whatever it has left undone.
class Scout {
 public:
  Scout(Storage& storage, const Sweep& sweep)
      : storage_(storage), sweep_(sweep), job_(storage.environment().background, [this] { serve(); }) {}

  /// A place in each chunk, in the order of need. They replace what is left of the last request.
  void request(std::vector<Ref> chunks) noexcept;
  /// Waits for the chunk in hand, and takes no more.
  void stop() noexcept;

 private:
  void serve();
  void verify(Pool& pool, std::size_t chunk) const;

  Storage& storage_;
  const Sweep& sweep_;
  std::mutex mutex_;
  std::vector<Ref> chunks_;
  std::size_t asked_ = 0;  // Of the disk.
  std::size_t begun_ = 0;
  BackgroundJob job_;
};

}  // namespace pmtree::detail
