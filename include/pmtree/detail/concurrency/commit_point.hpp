#pragma once

#include <cstdint>

namespace pmtree::detail {

/// The last word on a change. Whoever applies the change asks when no reader has seen it yet, and no rival can come
/// before it any more. On false the change is given up. A change that has to start over asks again.
class CommitPoint {
 public:
  /// From now until it has been applied or given up, readers of its keys wait.
  [[nodiscard]] virtual bool reached_under_locks() noexcept = 0;
  /// Readers will see it once the log is complete up to `last`. It takes the numbers after `before`.
  [[nodiscard]] virtual bool reached_in_log(std::uint64_t before, std::uint64_t last) noexcept = 0;
  /// It has not taken them after all, and the next change will.
  virtual void failed_in_log() noexcept {}

 protected:
  ~CommitPoint() = default;
};

}  // namespace pmtree::detail
