#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmtree/detail/data/large_values.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

struct SlotOrder;

enum class Direction : std::uint8_t { forward, backward };

enum class Reading : std::uint8_t { records, keys };

/// Where a scan starts.
template <NodeLayout Layout>
struct Start {
  Direction direction = Direction::forward;
  std::optional<typename Layout::Key> key = {};  ///< None: at the very end.
  bool inclusive = true;
};

/// Reads the tree in key order, a page at a time. A page is a private copy of part of one node, so between calls
/// nothing is locked or pinned, and whoever consumes a page may call the tree. Its large values are held, not copied.
template <NodeLayout Layout>
class TreeScanner {
 public:
  using Record = typename Layout::Record;
  using Page = std::span<const Record>;

  TreeScanner(Tree<Layout>& tree, Reading reading) noexcept : tree_(tree), reading_(reading), large_(tree.storage()) {}
  TreeScanner(const TreeScanner&) = delete;
  TreeScanner& operator=(const TreeScanner&) = delete;

  /// Work that may be done, under the scanner's pin, while the first node is on its way. It may be skipped or repeated.
  using Meanwhile = FunctionRef<void(const Epochs::Pin&)>;

  /// The first page, in the order of travel, with at most `wanted` records. It is empty only at the end, and lasts
  /// until the next call. The key may lie in the last page.
  [[nodiscard]] Page seek(const Start<Layout>& start, std::size_t wanted, const Meanwhile* meanwhile = nullptr);
  /// The page after the last one, which was not empty.
  [[nodiscard]] Page more(std::size_t wanted);

  /// Holds a large value along with those of the last page, unless only keys are read. The caller is pinned.
  void hold(Ref chain) {
    if (reading_ == Reading::records) large_.hold(chain);
  }
  /// The record of the last page, with its value. That lasts until the next call of any kind.
  [[nodiscard]] Record whole(const Record& record) {
    if constexpr (Layout::kFixedSize) {
      return record;
    } else {
      // One return: given two, GCC joins them on the stack, in stores that the next load cannot be forwarded from.
      std::string_view value = record.value;
      if (record.overflow != 0) [[unlikely]]
        value = reading_ == Reading::records ? large_.value_of(record.overflow) : std::string_view();
      return {record.key, value};
    }
  }

  /// Where the last page was asked to start. It lasts until the next call.
  [[nodiscard]] Start<Layout> last_start() const noexcept { return {direction_, from_, inclusive_}; }

  /// Whether the node behind the last page is certainly unchanged.
  [[nodiscard]] bool is_current() const;

 private:
  using Node = typename Layout::Node;

  [[nodiscard]] Page load(std::size_t wanted, bool may_step, const Meanwhile* meanwhile = nullptr);
  [[nodiscard]] bool copy_covering(Participant& self, const Epochs::Pin& pin, const Meanwhile* meanwhile = nullptr);
  void note_seek(Ref ref) noexcept;
  [[nodiscard]] bool step();
  void prefetch_pages(Ref ref) const noexcept;
  void prefetch_node(Ref ref) const noexcept;
  [[nodiscard]] bool wants_few() const noexcept;
  void copy_node(Ref ref);
  [[nodiscard]] bool copy_records(std::uint64_t slots);
  [[nodiscard]] bool read_order(SlotOrder& order, bool with_sentinels);
  [[nodiscard]] bool fill_page(bool whole_node);
  [[nodiscard]] char* room_for_keys();
  void hold_chains();
  [[nodiscard]] const Node& copy() const noexcept { return *reinterpret_cast<const Node*>(copy_); }
  [[nodiscard]] std::span<Record> page() noexcept { return {reinterpret_cast<Record*>(page_.data()), kSlots}; }

  Tree<Layout>& tree_;
  const Reading reading_;
  LargeValues large_;
  Direction direction_ = Direction::forward;
  std::optional<typename Layout::OwnedKey> from_;
  bool inclusive_ = true;
  std::size_t wanted_ = 0;

  Ref ref_ = 0;  // The node that was copied, in which version and epoch.
  Version version_ = {};
  Epoch epoch_ = 0;
  bool lacks_records_ = false;  // Only the header has been copied, and the records that were asked for.
  bool node_exhausted_ = false;
  ReadAhead nodes_ahead_;

  struct alignas(kLineBytes) Line {
    std::array<std::byte, kLineBytes> bytes;
  };
  std::array<Line, Layout::kFixedSize ? sizeof(Node) / kLineBytes : 64> small_copy_;
  std::vector<Line> large_copy_;
  Line* copy_ = nullptr;
  std::array<char, Layout::kFixedSize ? kCopySlack : 4096> small_keys_;  // The page's keys, if the node has a prefix.
  std::vector<char> large_keys_;
  std::string long_keys_;                                                // The page's keys that lay outside the node.
  alignas(Record) std::array<std::byte, kSlots * sizeof(Record)> page_;  // Records would be cleared for each scan.
  std::size_t size_ = 0;
};

}  // namespace pmtree::detail
