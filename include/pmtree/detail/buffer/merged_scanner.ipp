#include "pmtree/detail/buffer/merged_scanner.hpp"

#include <algorithm>
#include <compare>
#include <functional>
#include <string>
#include <vector>

#include "pmtree/detail/buffer/write_buffer.hpp"

namespace pmtree::detail {

/// Lays one range of each memtable over a page of the tree.
template <NodeLayout Layout>
class MergedScanner<Layout>::Overlay {
 public:
  using Key = typename Layout::Key;
  using Record = typename Layout::Record;

  Overlay(const WriteBuffer& buffer, const IndexBuffer& index) : buffer_(buffer), index_(index) {
    page.reserve(kSlots);
    copied_.reserve(kSlots);
  }

  void start(const Start<Layout>& start) {
    forward_ = start.direction == Direction::forward;
    from_ = start.key;
    inclusive_ = start.inclusive;
    skipped = 0;
    first_hidden = kNone;
  }
  [[nodiscard]] Start<Layout> position() const {
    return {forward_ ? Direction::forward : Direction::backward, from_, inclusive_};
  }

  // The caller is pinned for these four.

  /// Returns false if a memtable no longer shows what it held after write `last`. `is_kept` is as in its Request.
  [[nodiscard]] bool read(IndexBuffer::Memtables memtables, Sequence last, bool is_kept, Page stored) {
    const KeyBytes from(from_ ? Key(*from_) : Key());
    const KeyBytes to(stored.empty() ? Key() : stored.back().key);
    const auto start = from_ ? std::optional(from.view()) : std::nullopt;
    const auto end = stored.empty() ? std::nullopt : std::optional(to.view());
    const Memtable::Request request =
        forward_ ? Memtable::Request{start.value_or(""), false, start.value_or(""), end, is_kept}
                 : Memtable::Request{start, !inclusive_ && !from.view().empty(), end.value_or(""), start, is_kept};
    memtables_ = memtables;
    for (std::size_t at = 0; at < 2; ++at) {
      slices_[at].entries.clear();
      if (memtables[at] != nullptr && !memtables[at]->read(request, last, slices_[at])) return false;
      if (!forward_) std::ranges::reverse(slices_[at].entries);
    }
    return true;
  }

  /// Fills the page. If that stays empty it moves the position on, or returns false at the end.
  bool merge(Page stored, std::size_t wanted) {
    // Each source is complete only so far.
    const std::optional<Key> edge = nearest_edge();
    const std::optional<Key> last = stored.empty() ? std::nullopt : std::optional(stored.back().key);
    const auto is_beyond_edge = [&](Key key) { return edge && (key < *edge) != forward_; };
    std::array<std::span<const Memtable::Entry>, 2> buffered = {slices_[0].entries, slices_[1].entries};
    const auto write_at = [&](std::size_t at) { return memtables_[at]->write_of(buffered[at].front()); };
    const auto key_at = [&](std::size_t at) { return Layout::key_from_bytes(write_at(at).record->key()); };

    for (std::size_t at = 0; at < 2; ++at) {  // Their records lie anywhere in the log.
      for (const Memtable::Entry& entry : buffered[at].first(std::min(wanted, buffered[at].size()))) {
        prefetch(memtables_[at]->write_of(entry).record, 2 * kLineBytes);
      }
    }
    page.clear();
    copied_.clear();
    const bool stops_at_edge = edge && (!last || is_beyond_edge(*last));
    if (stops_at_edge) {
      stored = {stored.begin(), std::ranges::partition_point(stored, std::not_fn(is_beyond_edge), &Record::key)};
    }
    // Takes the stored records up to the key, and returns whether the next has it.
    const auto take_stored_before = [&](std::optional<Key> key) {
      for (; !stored.empty() && page.size() < wanted; stored = stored.subspan(1)) {
        const std::strong_ordering order = key ? order_of(stored.front().key, *key) : std::strong_ordering::less;
        if (std::is_gteq(order)) return std::is_eq(order);
        page.push_back(stored.front());
      }
      return false;
    };
    bool has_reached_start = !from_;
    for (std::size_t bytes = 0; page.size() < wanted && bytes < kMostCopiedBytes;) {
      // Of two writes to one key, that of the first memtable is the later.
      const std::strong_ordering order = buffered[1].empty()   ? std::strong_ordering::less
                                         : buffered[0].empty() ? std::strong_ordering::greater
                                                               : order_of(key_at(0), key_at(1));
      const std::size_t at = std::is_gt(order) ? 1 : 0;
      std::optional<Key> key = buffered[at].empty() ? std::nullopt : std::optional(key_at(at));
      if (key && (stops_at_edge ? is_beyond_edge(*key) : last && precedes(*last, *key))) key.reset();
      const bool is_stored = take_stored_before(key);
      if (!key || page.size() == wanted) break;

      has_reached_start = has_reached_start || (inclusive_ ? !precedes(*key, *from_) : precedes(*from_, *key));
      if (has_reached_start) {
        if (const std::optional<Logged> shown = visible_version(write_at(at))) {
          bytes += take(*shown);
        } else if (is_stored) {
          page.push_back(stored.front());
        }
      }
      if (is_stored) stored = stored.subspan(1);
      buffered[at] = buffered[at].subspan(1);
      if (std::is_eq(order)) buffered[1] = buffered[1].subspan(1);
    }
    copy_from_log();
    if (!page.empty()) return true;
    from_ = stops_at_edge ? edge : last;
    inclusive_ = stops_at_edge && forward_;
    return from_.has_value();
  }

  /// Of the page's records that come from the log.
  template <class F>
  void for_each_chain([[maybe_unused]] const F& visit) const {
    if constexpr (!Layout::kFixedSize) {
      for (const std::size_t at : copied_) {
        if (page[at].overflow != 0) visit(page[at].overflow);
      }
    }
  }

  [[nodiscard]] bool is_current(IndexBuffer::Memtables memtables) const noexcept {
    return memtables == memtables_ && (memtables[0] == nullptr || Memtable::is_current(slices_[0])) &&
           (memtables[1] == nullptr || Memtable::is_current(slices_[1]));
  }

  std::vector<Record> page;
  static constexpr Sequence kNone = UINT64_MAX;
  Sequence first_hidden = kNone;  ///< The first write that the page leaves out because it was not yet visible.
  std::uint64_t skipped = 0;      ///< Erases.

 private:
  /// A page stops early rather than hold more of the log than this.
  static constexpr std::size_t kMostCopiedBytes = std::size_t{64} << 10;

  [[nodiscard]] bool precedes(Key a, Key b) const noexcept { return forward_ ? a < b : b < a; }
  [[nodiscard]] std::strong_ordering order_of(Key a, Key b) const noexcept { return forward_ ? a <=> b : b <=> a; }

  /// Where the first of the ranges ends in the direction of travel, unless nothing lies beyond them.
  [[nodiscard]] std::optional<Key> nearest_edge() const noexcept {
    std::optional<Key> edge;
    for (std::size_t at = 0; at < 2 && memtables_[at] != nullptr; ++at) {
      const Memtable::Slice& slice = slices_[at];
      if (forward_ ? !slice.high : slice.low.empty()) continue;
      const Key own = Layout::key_from_bytes(forward_ ? *slice.high : slice.low);
      if (!edge || precedes(own, *edge)) edge = own;
    }
    return edge;
  }

  /// Nothing if that is the tree's.
  [[nodiscard]] std::optional<Logged> visible_version(const Logged& write) {
    const Sequence visible = visible_.load(std::memory_order_acquire);
    if (write.record->sequence <= visible) [[likely]] {
      return write;
    }
    first_hidden = std::min(first_hidden, visible + 1);
    return buffer_.find_visible(memtables_, write.record->key(), index_.hash_of(write.record->key()));
  }

  std::size_t take(const Logged& write) {
    if (write.erase) {
      ++skipped;
      return 0;
    }
    copied_.push_back(page.size());
    page.push_back(to_write<Layout>(write.change()).record);
    return write.record->unpadded_bytes();
  }

  /// The log may be reused once the caller unpins.
  void copy_from_log() {
    if constexpr (!Layout::kFixedSize) {
      std::size_t total = 0;
      for (const std::size_t at : copied_) total += page[at].key.size() + page[at].value.size();
      if (total > bytes_.size()) bytes_.resize(total);
      char* next = bytes_.data();
      for (const std::size_t at : copied_) {
        for (std::string_view* const part : {&page[at].key, &page[at].value}) {
          const char* const first = std::exchange(next, append_bytes(next, *part));
          *part = {first, part->size()};
        }
      }
    }
  }

  const WriteBuffer& buffer_;
  const IndexBuffer& index_;
  const std::atomic<Sequence>& visible_ = buffer_.visible();
  bool forward_ = true;
  std::optional<typename Layout::OwnedKey> from_;
  bool inclusive_ = true;
  IndexBuffer::Memtables memtables_ = {};
  std::array<Memtable::Slice, 2> slices_;
  std::vector<std::size_t> copied_;  // The places in the page of records from the log.
  std::string bytes_;
};

template <NodeLayout Layout>
MergedScanner<Layout>::MergedScanner(WriteBuffer& buffer, IndexBuffer& index, TreeScanner<Layout>& tree,
                                     std::optional<Sequence> logged) noexcept
    : buffer_(buffer), index_(index), tree_(tree), logged_(logged) {}

template <NodeLayout Layout>
MergedScanner<Layout>::~MergedScanner() = default;

template <NodeLayout Layout>
bool MergedScanner<Layout>::is_unwritten() const noexcept {
  return index_.newest() <= completed_ && buffer_.changes() == changes_ && changes_ % 2 == 0;
}

template <NodeLayout Layout>
bool MergedScanner<Layout>::take_plain(Page stored) noexcept {
  page_ = stored;
  first_hidden_ = Overlay::kNone;
  completed_ = buffer_.completed();
  is_plain_ = index_.is_empty() && buffer_.changes() == changes_;
  return is_plain_;
}

template <NodeLayout Layout>
auto MergedScanner<Layout>::seek(const Start<Layout>& start, std::size_t wanted) -> Page {
  direction_ = start.direction;
  changes_ = buffer_.changes();
  if (!index_.is_empty()) return merge(start, wanted);
  return take_plain(tree_.seek(start, wanted)) ? page_ : merge(tree_.last_start(), wanted);
}

template <NodeLayout Layout>
auto MergedScanner<Layout>::more(std::size_t wanted) -> Page {
  if (!is_plain_ || !is_unwritten()) return seek({direction_, page_.back().key, false}, wanted);
  return take_plain(tree_.more(wanted)) ? page_ : merge(tree_.last_start(), wanted);
}

template <NodeLayout Layout>
auto MergedScanner<Layout>::merge(const Start<Layout>& start, std::size_t wanted) -> Page {
  if (overlay_ == nullptr) overlay_ = std::make_unique<Overlay>(buffer_, index_);
  Overlay& overlay = *overlay_;
  overlay.start(start);
  is_plain_ = false;
  Participant& self = index_.base().storage().participants().self();
  for (bool goes_on = true; goes_on;) {
    changes_ = buffer_.changes();
    const Page stored = tree_.seek(overlay.position(), wanted);
    const TreeBase::Pin pin(index_.base(), self);
    for (Backoff backoff;; backoff.wait()) {
      completed_ = buffer_.completed();
      const Sequence last = logged_ ? buffer_.read_point(*logged_) : completed_;
      if (overlay.read(index_.memtables(), last, logged_.has_value(), stored)) break;
    }
    if (buffer_.changes() != changes_) continue;
    goes_on = overlay.merge(stored, std::min<std::size_t>(wanted, kSlots)) && overlay.page.empty();
    overlay.for_each_chain([&](Ref chain) { tree_.hold(chain); });
  }
  if (overlay.skipped >= kSlots) buffer_.note_skipped(overlay.skipped);
  first_hidden_ = overlay.first_hidden;
  return page_ = overlay.page;
}

template <NodeLayout Layout>
bool MergedScanner<Layout>::is_current() const {
  if (first_hidden_ != Overlay::kNone && buffer_.visible().load() >= first_hidden_) return false;
  if (is_unwritten()) return true;
  if (is_plain_) return false;
  const TreeBase::Pin pin(index_.base(), index_.base().storage().participants().self());
  return buffer_.changes() == changes_ && changes_ % 2 == 0 && overlay_->is_current(index_.memtables());
}

}  // namespace pmtree::detail
