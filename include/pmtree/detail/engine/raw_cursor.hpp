#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "pmtree/detail/engine/engine_handle.hpp"
#include "pmtree/detail/engine/index_scanner.hpp"

namespace pmtree::detail {

[[noreturn]] void fail_cursor_invalid();

/// A cursor over encoded records. It moves within its page for as long as the page is known to be current, and
/// otherwise seeks again from its key.
template <NodeLayout Layout>
class RawCursor {
 public:
  explicit RawCursor(const EngineHandle<Layout>& engine) : RawCursor(*engine, engine.open_flag()) {}

  /// A new one on the same index.
  [[nodiscard]] RawCursor another() const {
    require_open();
    return {*engine_, open_};
  }

  void seek(const Start<Layout>& start) {
    require_open();
    direction_ = start.direction;
    page_ = {};
    page_ = scanner_->seek(start, kSlots);
  }

  /// Does nothing unless it is valid.
  void move(Direction direction) {
    require_open();
    if (page_.empty()) return;
    if (direction != direction_ || !scanner_->is_current()) return seek({direction, page_.front().key, false});
    page_ = page_.subspan(1);
    if (page_.empty()) page_ = scanner_->more(kSlots);
  }

  [[nodiscard]] bool valid() const noexcept { return scanner_ != nullptr && !page_.empty(); }
  [[nodiscard]] const typename Layout::Record& record() const {
    if (!valid()) fail_cursor_invalid();
    return page_.front();
  }

 private:
  RawCursor(Engine<Layout>& engine, std::shared_ptr<const bool> open)
      : engine_(&engine),
        scanner_(
            reporting_memory(engine.storage().path(), [&] { return std::make_unique<IndexScanner<Layout>>(engine); })),
        open_(std::move(open)) {}

  void require_open() const {
    if (open_ == nullptr || !*open_ || opener_.inherited()) fail_closed();
  }

  Engine<Layout>* engine_;
  std::unique_ptr<IndexScanner<Layout>> scanner_;
  std::shared_ptr<const bool> open_;
  ProcessStamp opener_;
  Direction direction_ = Direction::forward;
  typename IndexScanner<Layout>::Page page_;  // From the current record on.
};

}  // namespace pmtree::detail
