#pragma once

namespace pmtree::detail {

/// One wait for another thread: it spins briefly, then yields, then sleeps, since the other thread may need this core
/// or be waiting for a disk.
class Backoff {
 public:
  void wait() noexcept;

 private:
  unsigned rounds_ = 0;
};

}  // namespace pmtree::detail
