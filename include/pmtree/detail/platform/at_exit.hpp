#pragma once

#include <utility>

namespace pmtree::detail {

/// Runs an action when its scope ends, however that happens.
template <class Action>
class AtExit {
 public:
  explicit AtExit(Action action) noexcept : action_(std::move(action)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { action_(); }

 private:
  Action action_;
};

}  // namespace pmtree::detail
