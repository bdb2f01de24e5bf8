#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/viewpoint.hpp"
#include "pmtree/detail/platform/owning_ptr.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class ViewScanner;

[[noreturn]] void fail_cursor_invalid();
[[noreturn]] void fail_span_sizes(const std::filesystem::path& store);

/// A cursor over encoded records. In the live index it moves within its page for as long as the page is known to be
/// current, and otherwise seeks again from its key.
template <NodeLayout Layout>
class RawCursor {
 public:
  explicit RawCursor(const IndexHandle<Layout>& handle);
  explicit RawCursor(const Viewpoint<Layout>& viewpoint, Reading reading = Reading::records);
  RawCursor(RawCursor&& other) noexcept;
  RawCursor& operator=(RawCursor&& other) noexcept;
  ~RawCursor();

  /// A new one on the same index.
  [[nodiscard]] RawCursor another(Reading reading) const;

  /// The caller will stop at `until`, as a ViewScanner would. A cursor in the live index goes on beyond it.
  void seek(const Start<Layout>& start, std::optional<typename Layout::Key> until = {});

  /// Does nothing unless it is valid.
  void move(Direction direction) {
    require_open();
    if (page_.empty()) return view_ != nullptr ? move_in_view(direction) : void();
    if (direction != direction_ || !scanner_->is_current()) return seek({direction, page_.front().key, false});
    const auto rest = std::exchange(page_, {}).subspan(1);
    valid_ = false;
    arrive(rest.empty() ? scanner_->more(kSlots) : rest);
  }

  [[nodiscard]] bool valid() const noexcept { return table_ != nullptr && valid_; }
  [[nodiscard]] const typename Layout::Record& record() const {
    if (!valid()) fail_cursor_invalid();
    return record_;
  }

 private:
  RawCursor(std::shared_ptr<Table> table, Reading reading);

  void arrive(typename IndexScanner<Layout>::Page page) {
    if (!page.empty()) record_ = scanner_->whole(page.front());
    page_ = page;
    valid_ = !page.empty();
  }
  void move_in_view(Direction direction);
  void arrive_in_view(bool found);

  void require_open() const {
    if (table_ == nullptr || !table_->is_open()) fail_closed();
  }

  std::shared_ptr<Table> table_;
  // It has one or the other.
  OwningPtr<IndexScanner<Layout>> scanner_;
  OwningPtr<ViewScanner<Layout>> view_;
  bool valid_ = false;
  Direction direction_ = Direction::forward;
  typename IndexScanner<Layout>::Page page_;  // Of `scanner_`, from the current record on.
  typename Layout::Record record_ = {};
};

}  // namespace pmtree::detail
