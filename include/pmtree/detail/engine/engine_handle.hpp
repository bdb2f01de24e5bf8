#pragma once

#include <memory>
#include <utility>

#include "pmtree/detail/engine/engine.hpp"
#include "pmtree/detail/platform/process_stamp.hpp"

namespace pmtree::detail {

[[noreturn]] void fail_closed();
[[noreturn]] void fail_span_sizes(const std::filesystem::path& store);

/// Owns an engine, and lets cursors that outlive it find out. To a child of `fork` the engine is closed.
template <NodeLayout Layout>
class EngineHandle {
 public:
  explicit EngineHandle(std::unique_ptr<Engine<Layout>> engine)
      : engine_(std::move(engine)), open_(std::make_shared<bool>(true)) {}
  EngineHandle(EngineHandle&&) noexcept = default;
  EngineHandle& operator=(EngineHandle&& other) noexcept {
    if (this != &other) {
      close_quietly();
      ++replacements_;
      engine_ = std::move(other.engine_);
      open_ = std::move(other.open_);
      opener_ = other.opener_;
    }
    return *this;
  }
  ~EngineHandle() { close_quietly(); }

  [[gnu::always_inline]] Engine<Layout>& operator*() const {
    if (!is_open()) [[unlikely]] {
      fail_closed();
    }
    return *engine_;
  }
  [[gnu::always_inline]] Engine<Layout>* operator->() const { return &**this; }

  [[nodiscard, gnu::always_inline]] bool is_open() const noexcept { return engine_ != nullptr && !opener_.inherited(); }
  [[nodiscard]] std::shared_ptr<const bool> open_flag() const noexcept { return open_; }
  /// How often it has been given another engine.
  [[nodiscard]] unsigned replacements() const noexcept { return replacements_; }

  void close() {
    opener_.leak_if_inherited(engine_);
    if (engine_ == nullptr) return;
    *open_ = false;
    const std::unique_ptr<Engine<Layout>> closing = std::move(engine_);
    closing->close();
  }

 private:
  void close_quietly() noexcept {
    try {
      close();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the next open recovers, as after a crash.
    }
  }

  std::unique_ptr<Engine<Layout>> engine_;
  std::shared_ptr<bool> open_;
  ProcessStamp opener_;
  unsigned replacements_ = 0;
};

}  // namespace pmtree::detail
