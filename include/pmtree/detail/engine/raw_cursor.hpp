#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/table_handle.hpp"

namespace pmtree::detail {

[[noreturn]] void fail_cursor_invalid();
[[noreturn]] void fail_span_sizes(const std::filesystem::path& store);

template <NodeLayout Layout>
using IndexHandle = EngineHandle<IndexEngine<Layout>>;

/// A cursor over encoded records. It moves within its page for as long as the page is known to be current, and
/// otherwise seeks again from its key.
template <NodeLayout Layout>
class RawCursor {
 public:
  explicit RawCursor(const IndexHandle<Layout>& handle);
  RawCursor(RawCursor&& other) noexcept;
  RawCursor& operator=(RawCursor&& other) noexcept;
  ~RawCursor();

  /// A new one on the same index.
  [[nodiscard]] RawCursor another(Reading reading) const;

  void seek(const Start<Layout>& start);

  /// Does nothing unless it is valid.
  void move(Direction direction) {
    require_open();
    if (page_.empty()) return;
    if (direction != direction_ || !scanner_->is_current()) return seek({direction, page_.front().key, false});
    const auto rest = std::exchange(page_, {}).subspan(1);
    arrive(rest.empty() ? scanner_->more(kSlots) : rest);
  }

  [[nodiscard]] bool valid() const noexcept { return scanner_ != nullptr && !page_.empty(); }
  [[nodiscard]] const typename Layout::Record& record() const {
    if (!valid()) fail_cursor_invalid();
    return record_;
  }

 private:
  RawCursor(std::shared_ptr<Table> table, Reading reading);

  void arrive(typename IndexScanner<Layout>::Page page) {
    if (!page.empty()) record_ = scanner_->whole(page.front());
    page_ = page;
  }

  void require_open() const {
    if (table_ == nullptr || !table_->is_open()) fail_closed();
  }

  std::shared_ptr<Table> table_;
  std::unique_ptr<IndexScanner<Layout>> scanner_;
  Direction direction_ = Direction::forward;
  typename IndexScanner<Layout>::Page page_;  // From the current record on.
  typename Layout::Record record_ = {};
};

}  // namespace pmtree::detail
