#include "pmtree/detail/tree/tree_scanner.hpp"

#include <utility>

#include "pmtree/detail/data/order_cache.hpp"

namespace pmtree::detail {
namespace {

/// A page stops early rather than copy more of long keys than this.
constexpr std::size_t kMostLongKeyBytes = std::size_t{64} << 10;
/// In a node, after random inserts.
constexpr std::size_t kUsualRecords = 44;

}  // namespace

template <NodeLayout Layout>
auto TreeScanner<Layout>::seek(const Start<Layout>& start, std::size_t wanted) -> Page {
  direction_ = start.direction;
  from_ = start.key;
  inclusive_ = start.inclusive;
  return load(wanted, false);
}

template <NodeLayout Layout>
auto TreeScanner<Layout>::more(std::size_t wanted) -> Page {
  from_ = page_[size_ - 1].key;
  inclusive_ = false;
  return load(wanted, node_exhausted_);
}

template <NodeLayout Layout>
bool TreeScanner<Layout>::is_current() const {
  Storage& storage = tree_.storage();
  const TreeBase::Pin pin(tree_, storage.participants().self());
  return storage.epochs().current() == epoch_ && storage.at<Node>(ref_).lock.peek() == version_;
}

template <NodeLayout Layout>
auto TreeScanner<Layout>::load(std::size_t wanted, bool may_step) -> Page {
  Storage& storage = tree_.storage();
  Participant& self = storage.participants().self();
  const TreeBase::Pin pin(tree_, self);
  bool stepping = may_step && storage.epochs().current() == epoch_;
  epoch_ = pin.epoch();
  size_ = 0;
  large_.clear();
  for (Backoff backoff;; stepping = true) {
    if (stepping && (direction_ == Direction::forward ? copy().next : copy().prev).load() == 0) return {};
    if (!stepping || !step()) {
      if (stepping) backoff.wait();
      stepping = false;
      while (!copy_covering(self, wanted)) backoff.wait();
    }
    fill_page(stepping, wanted);
    if (size_ != 0) return {page_.data(), size_};
  }
}

/// Copies the node in which the scan starts or resumes, or returns false if the list moved meanwhile.
template <NodeLayout Layout>
bool TreeScanner<Layout>::copy_covering(Participant& self, std::size_t wanted) {
  if (from_) {
    const typename Layout::Key key = *from_;
    // Along the list each node's cache misses would wait for the last one's.
    std::array<Ref, 3> nodes;
    const std::size_t ahead = direction_ == Direction::forward ? std::min(wanted / kUsualRecords, nodes.size() - 1) : 0;
    const std::size_t known = tree_.floor_and_following(self, key, std::span(nodes).first(1 + ahead));
    for (const Ref node : std::span(nodes).first(known)) prefetch_pages(node);
    const Ref ref = nodes[0];
    copy_node(ref);
    if (Layout::covers(tree_.storage(), copy(), key)) return true;
    copy_node(tree_.walk(self, ref, key));
    return Layout::covers(tree_.storage(), copy(), key);
  }
  if (direction_ == Direction::forward) {
    copy_node(tree_.index_root().head.load());
    return !copy().dead();
  }
  for (copy_node(tree_.last()); copy().next.load() != 0;) copy_node((copy().dead() ? copy().prev : copy().next).load());
  return true;
}

/// Copies the neighbour, and says whether it still adjoins the node that was just read.
template <NodeLayout Layout>
bool TreeScanner<Layout>::step() {
  const bool forward = direction_ == Direction::forward;
  const Ref last = ref_;
  const Ref neighbour = (forward ? copy().next : copy().prev).load();
  nodes_ahead_.note(tree_.storage(), neighbour, Layout::block_bytes(copy()));
  copy_node(neighbour);
  return forward ? !copy().dead() : copy().next.load() == last;
}

/// Touches each page that reading the node will need, so that their translations are looked up side by side.
template <NodeLayout Layout>
void TreeScanner<Layout>::prefetch_pages(Ref ref) const noexcept {
  tree_.orders().prefetch_entry(ref);
  const auto* const first = reinterpret_cast<const std::byte*>(&tree_.storage().template at<Node>(ref));
  prefetch(first);
  prefetch(first + Layout::kScanBytes - 1);
}

template <NodeLayout Layout>
void TreeScanner<Layout>::copy_node(Ref ref) {
  const Node& node = tree_.storage().template at<Node>(ref);  // Waiting for its version verifies it.
  prefetch(&node, Layout::kScanBytes);
  ref_ = ref;
  do {
    version_ = tree_.await_version(ref);
    const std::size_t bytes = Layout::used_bytes(node);
    copy_ = small_copy_.data();
    if (bytes > sizeof small_copy_) {
      large_copy_.resize(std::max(large_copy_.size(), bytes / kLineBytes + 1));
      copy_ = large_copy_.data();
    }
    racy_copy(copy_, &node, bytes);
  } while (!node.lock.validate(version_));
}

template <NodeLayout Layout>
void TreeScanner<Layout>::fill_page(bool whole_node, std::size_t wanted) {
  const Storage& storage = tree_.storage();
  const Node& node = copy();
  const bool forward = direction_ == Direction::forward;
  const std::uint64_t bitmap = node.bitmap.load();
  const unsigned count = count_bits(bitmap);
  // Part of the first node is passed over, so then the neighbour is likely to be needed even for fewer.
  if (const Ref neighbour = (forward ? node.next : node.prev).load();
      neighbour != 0 && wanted > (whole_node ? count : count / 2)) {
    prefetch_pages(neighbour);
    prefetch(&storage.at<Node>(neighbour), Layout::kScanBytes);
  }

  SlotOrder order;
  OrderCache::Entry* const cached = node.is_sorted() ? nullptr : tree_.orders().entry_for(ref_);
  if (node.is_sorted()) {
    order_as_stored(bitmap, order);
  } else if (cached == nullptr || !cached->read(version_, order)) {
    for (std::uint64_t rest = bitmap; rest != 0; rest &= rest - 1)
      page_[lowest_bit(rest)] = Layout::record(storage, node, lowest_bit(rest));
    sort_slots<Layout>(page_, bitmap, order);
    if (cached != nullptr) cached->publish(tree_.node_at(ref_).lock, version_, order);
  }

  unsigned boundary = forward ? 0 : count;
  if (!whole_node && from_) {
    const typename Layout::Key from = *from_;
    const auto key_at = [&](unsigned slot) { return Layout::record(storage, node, slot).key; };
    const auto is_before = [&](unsigned slot) {
      return forward != inclusive_ ? key_at(slot) <= from : key_at(slot) < from;
    };
    const std::uint8_t* const slots = order.slots.data();
    boundary = node.is_sorted() ? static_cast<unsigned>(std::partition_point(slots, slots + count, is_before) - slots)
                                : count_before<Layout>(order, count, from, forward != inclusive_, key_at);
  }
  const std::size_t available = forward ? count - boundary : boundary;
  const std::size_t size = std::min(wanted, available);
  for (std::size_t at = 0; at < size; ++at) {
    page_[at] = Layout::record(storage, node, order.slots[forward ? boundary + at : boundary - 1 - at]);
  }
  size_ = size;
  hold_chains();
  node_exhausted_ = size_ == available;
}

template <NodeLayout Layout>
void TreeScanner<Layout>::hold_chains() {
  if constexpr (!Layout::kFixedSize) {
    const auto is_long = [](const Record& record) { return record.key.size() >= Layout::kOverflows; };
    std::size_t total = 0;
    for (std::size_t at = 0; at < size_; ++at) {
      if (page_[at].overflow == 0) continue;
      if (total > kMostLongKeyBytes) {
        size_ = at;
        break;
      }
      hold(page_[at].overflow);
      total += is_long(page_[at]) ? page_[at].key.size() : 0;
    }
    if (total == 0) return;
    if (total > long_keys_.size()) long_keys_.assign(total, '\0');
    char* next = long_keys_.data();
    for (Record& record : std::span(page_).first(size_)) {
      if (is_long(record)) record.key = {std::exchange(next, append_bytes(next, record.key)), record.key.size()};
    }
  }
}

}  // namespace pmtree::detail
