#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/tree/tree_scanner.hpp"
#include "pmtree/detail/tree/write_list.hpp"

namespace pmtree::detail {

class IndexBuffer;
class RangeBuffer;
class WriteBuffer;

/// A TreeScanner that sees through the write buffer. Each page is merged from one range's buffer and one page of the
/// tree, which is read while the range is locked, so that no write can slip from the one to the other unseen.
template <NodeLayout Layout>
class MergedScanner {
 public:
  using Page = typename TreeScanner<Layout>::Page;

  MergedScanner(WriteBuffer& buffer, IndexBuffer& index, TreeScanner<Layout>& tree) noexcept
      : buffer_(buffer), index_(index), tree_(tree) {}

  [[nodiscard]] Page seek(const Start<Layout>& start, std::size_t wanted);
  [[nodiscard]] Page more(std::size_t wanted) { return seek({direction_, page_.back().key, false}, wanted); }
  [[nodiscard]] bool is_current() const noexcept;

 private:
  /// Fills the page from the position, and otherwise moves the position on. Returns false at the end.
  bool merge_page(std::size_t wanted);
  /// Copies the range's next writes, and says whether that was all of them.
  bool copy_buffered(RangeBuffer& range, std::size_t wanted, std::uint64_t& newest);

  WriteBuffer& buffer_;
  IndexBuffer& index_;
  TreeScanner<Layout>& tree_;
  Direction direction_ = Direction::forward;
  std::optional<std::string> from_;
  bool inclusive_ = true;

  const RangeBuffer* range_ = nullptr;
  std::uint64_t range_version_ = 0;
  std::uint64_t bypasses_ = 0;
  WriteList<Layout> buffered_;
  std::vector<typename Layout::Record> page_;
};

}  // namespace pmtree::detail
