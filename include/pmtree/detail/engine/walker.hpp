#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "pmtree/detail/engine/engine_handle.hpp"
#include "pmtree/detail/engine/pager.hpp"

namespace pmtree::detail {

[[noreturn]] void fail_cursor_invalid();

/// A cursor over encoded records. It moves within its page for as long as the page is known to be current, and
/// otherwise seeks again from its key.
template <class Layout>
class Walker {
 public:
  explicit Walker(const EngineHandle<Layout>& engine) : Walker(*engine, engine.open_flag()) {}

  /// A new one on the same index.
  [[nodiscard]] Walker another() const {
    require_open();
    return {*engine_, open_};
  }

  void seek(const Start<Layout>& start) {
    require_open();
    direction_ = start.direction;
    page_ = {};
    page_ = pager_->seek(start, kSlots);
  }

  /// Does nothing unless it is valid.
  void move(Direction direction) {
    require_open();
    if (page_.empty()) return;
    if (direction != direction_ || !pager_->is_current()) return seek({direction, page_.front().key, false});
    page_ = page_.subspan(1);
    if (page_.empty()) page_ = pager_->more(kSlots);
  }

  [[nodiscard]] bool valid() const noexcept { return pager_ != nullptr && !page_.empty(); }
  [[nodiscard]] const typename Layout::Record& record() const {
    if (!valid()) fail_cursor_invalid();
    return page_.front();
  }

 private:
  Walker(Engine<Layout>& engine, std::shared_ptr<const bool> open)
      : engine_(&engine),
        pager_(reporting_memory(engine.store().path(), [&] { return std::make_unique<Pager<Layout>>(engine); })),
        open_(std::move(open)) {}

  void require_open() const {
    if (open_ == nullptr || !*open_ || opener_.inherited()) fail_closed();
  }

  Engine<Layout>* engine_;
  std::unique_ptr<Pager<Layout>> pager_;
  std::shared_ptr<const bool> open_;
  ProcessStamp opener_;
  Direction direction_ = Direction::forward;
  typename Pager<Layout>::Page page_;  // From the current record on.
};

}  // namespace pmtree::detail
