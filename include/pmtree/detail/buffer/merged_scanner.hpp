#pragma once

#include <cstdint>
#include <optional>

#include "pmtree/detail/platform/owning_ptr.hpp"
#include "pmtree/detail/tree/tree_scanner.hpp"

namespace pmtree::detail {

class IndexBuffer;
class WriteBuffer;

/// A TreeScanner that sees through the write buffer. It reads a page of the tree, and then lays over it the memtables
/// as they were at one instant. Those hold all that a drain may have been changing in the tree, unless one has gone in
/// between, and then it reads again.
template <NodeLayout Layout>
class MergedScanner {
 public:
  using Page = typename TreeScanner<Layout>::Page;

  /// With `logged` it reads the memtables as of that place in the log, which is a snapshot's.
  MergedScanner(WriteBuffer& buffer, IndexBuffer& index, TreeScanner<Layout>& tree,
                std::optional<std::uint64_t> logged) noexcept;
  ~MergedScanner();

  [[nodiscard]] Page seek(const Start<Layout>& start, std::size_t wanted);
  [[nodiscard]] Page more(std::size_t wanted);
  [[nodiscard]] bool is_current() const;

 private:
  class Overlay;

  [[nodiscard]] bool is_unwritten() const noexcept;
  /// Takes a page of the tree as it is, if nothing is buffered.
  [[nodiscard]] bool take_plain(Page stored) noexcept;
  [[nodiscard]] Page merge(const Start<Layout>& start, std::size_t wanted);

  WriteBuffer& buffer_;
  IndexBuffer& index_;
  TreeScanner<Layout>& tree_;
  std::optional<std::uint64_t> logged_;
  Direction direction_ = Direction::forward;
  Page page_;
  bool is_plain_ = false;
  // The write buffer's, when the page was read.
  std::uint64_t changes_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t first_hidden_ = UINT64_MAX;  // The page is out of date once this write is visible.
  OwningPtr<Overlay> overlay_;               // Made when the first buffered write is met.
};

}  // namespace pmtree::detail
