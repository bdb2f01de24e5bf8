#include "pmtree/detail/tree/tree_scanner.hpp"

#include <utility>

#include "pmtree/detail/data/order_cache.hpp"

namespace pmtree::detail {
namespace {

/// A page stops early rather than copy more of long keys than this.
constexpr std::size_t kMostLongKeyBytes = std::size_t{64} << 10;
/// In a node, after random inserts.
constexpr std::size_t kUsualRecords = 44;
/// For no more records than this, waiting for the sentinels costs less than fetching all of a usual node.
constexpr std::size_t kFewRecords = 12;

/// Starts fetching some of the bytes, and returns the rest. Intel's processors stall on a prefetch once about ten lines
/// are on their way, so there work goes between two portions. AMD's are fastest with all at once.
[[gnu::always_inline]] inline std::span<const std::byte> prefetch_first_portion(
    std::span<const std::byte> bytes) noexcept {
#if defined(__x86_64__)
  constexpr std::size_t kPortionBytes = 10 * kLineBytes;
  if (__builtin_cpu_is("intel")) {
    prefetch_for_later(bytes.data(), kPortionBytes);
    return bytes.subspan(kPortionBytes);
  }
#endif
  prefetch(bytes.data(), bytes.size());
  return {};
}

}  // namespace

template <NodeLayout Layout>
auto TreeScanner<Layout>::seek(const Start<Layout>& start, std::size_t wanted, const Meanwhile* meanwhile) -> Page {
  direction_ = start.direction;
  from_ = start.key;
  inclusive_ = start.inclusive;
  return load(wanted, false, meanwhile);
}

template <NodeLayout Layout>
auto TreeScanner<Layout>::more(std::size_t wanted) -> Page {
  from_ = page()[size_ - 1].key;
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
auto TreeScanner<Layout>::load(std::size_t wanted, bool may_step, const Meanwhile* meanwhile) -> Page {
  Storage& storage = tree_.storage();
  Participant& self = storage.participants().self();
  const TreeBase::Pin pin(tree_, self);
  bool stepping = may_step && storage.epochs().current() == epoch_;
  epoch_ = pin.epoch();
  size_ = 0;
  wanted_ = wanted;
  large_.clear();
  for (Backoff backoff;; stepping = true) {
    if (stepping && (direction_ == Direction::forward ? copy().next : copy().prev).load() == 0) return {};
    if (!stepping || !step()) {
      if (stepping) backoff.wait();
      stepping = false;
      while (!copy_covering(self, pin, meanwhile)) backoff.wait();
    }
    for (bool is_stale = !fill_page(stepping); is_stale; is_stale = !copy_covering(self, pin) || !fill_page(false)) {
      backoff.wait();
    }
    if (size_ != 0) return {page().data(), size_};
  }
}

/// Copies the node in which the scan starts or resumes, or returns false if the list moved meanwhile.
template <NodeLayout Layout>
bool TreeScanner<Layout>::copy_covering(Participant& self, const Epochs::Pin& pin, const Meanwhile* meanwhile) {
  if (from_) {
    const typename Layout::Key key = *from_;
    // Along the list each node's cache misses would wait for the last one's.
    std::array<Ref, 3> nodes;
    const std::size_t ahead =
        direction_ == Direction::forward ? std::min(wanted_ / kUsualRecords, nodes.size() - 1) : 0;
    const std::size_t known = tree_.floor_and_following(self, key, std::span(nodes).first(1 + ahead));
    for (const Ref node : std::span(nodes).first(known)) prefetch_pages(node);
    const Ref ref = nodes[0];
    note_seek(ref);
    if (meanwhile != nullptr) {
      prefetch_node(ref);
      (*meanwhile)(pin);
    }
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

/// A scan that is merged with buffered writes seeks for every page. Only a seek to another place starts a new one.
template <NodeLayout Layout>
void TreeScanner<Layout>::note_seek(Ref ref) noexcept {
  if (copy_ == nullptr || ref == ref_ || ref == copy().next.load() || ref == copy().prev.load()) return;
  nodes_ahead_.around().restart();
  large_.restart();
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
  if (wanted_ > kFewRecords) prefetch(first + Layout::kScanBytes - 1);
}

template <NodeLayout Layout>
[[gnu::always_inline]] inline void TreeScanner<Layout>::prefetch_node(Ref ref) const noexcept {
  const Node& node = tree_.storage().template at<Node>(ref);
  wants_few() ? prefetch(&node, sizeof(Node) + kLineBytes) : prefetch(&node, Layout::kScanBytes);
}

template <NodeLayout Layout>
bool TreeScanner<Layout>::wants_few() const noexcept {
  return !Layout::kFixedSize && wanted_ <= kFewRecords;
}

/// The records of a packed node are left for later if only some may be needed, and sentinels can tell which.
template <NodeLayout Layout>
void TreeScanner<Layout>::copy_node(Ref ref) {
  const Node& node = tree_.storage().template at<Node>(ref);  // Waiting for its version verifies it.
  prefetch_node(ref);
  ref_ = ref;
  do {
    version_ = tree_.await_version(ref);
    std::size_t bytes = Layout::used_bytes(node);
    copy_ = small_copy_.data();
    if (!Layout::kFixedSize && bytes + kCopySlack > sizeof small_copy_) {
      large_copy_.resize(std::max(large_copy_.size(), (bytes + kCopySlack) / kLineBytes + 1));
      copy_ = large_copy_.data();
    }
    if constexpr (!Layout::kFixedSize) {
      lacks_records_ = !node.is_sorted() && (wants_few() || bytes > 2 * Layout::kScanBytes);
      if (lacks_records_) bytes = sizeof(Node) + node.anchor_bytes();
    }
    racy_copy(copy_, &node, bytes);
    // The version does not cover `prev`. Only an atomic load shows all that came before it, such as a new pool.
    reinterpret_cast<Node*>(copy_)->set_prev(ref, node.prev.load());
  } while (!node.lock.validate(version_));
}

/// Makes sure that the copy has these records, or returns false if the node has changed.
template <NodeLayout Layout>
bool TreeScanner<Layout>::copy_records([[maybe_unused]] std::uint64_t slots) {
  if constexpr (!Layout::kFixedSize) {
    if (!lacks_records_) return true;
    const Node& own = copy();
    const Node& node = tree_.storage().template at<Node>(ref_);
    const auto copy_heap = [&](std::size_t from, std::size_t to) {
      racy_copy(own.heap() + from, node.heap() + from, to - from);
    };
    if (4 * count_bits(slots) > 3 * own.count()) {
      copy_heap(0, Layout::used_bytes(own) - sizeof(Node) - own.anchor_bytes());
      lacks_records_ = false;
    } else {
      for (std::uint64_t rest = slots; rest != 0; rest &= rest - 1) {
        prefetch(node.heap() + own.start(lowest_bit(rest)));
        prefetch(node.heap() + own.start(lowest_bit(rest) + 1) - 1);
      }
      for (; slots != 0; slots &= slots - 1) copy_heap(own.start(lowest_bit(slots)), own.start(lowest_bit(slots) + 1));
    }
    return node.lock.validate(version_);
  }
  return true;
}

/// For a node that is not sorted. Returns false if it has changed.
template <NodeLayout Layout>
bool TreeScanner<Layout>::read_order(SlotOrder& order, bool with_sentinels) {
  const OrderCache::Entry* const cached = tree_.orders().entry_for(ref_);
  if (cached != nullptr && cached->read(version_, order)) return true;
  const Node& node = copy();
  const std::uint64_t bitmap = node.bitmap.load();
  if (!copy_records(bitmap)) return false;
  const auto key_of = Layout::suffix_reader(tree_.storage(), node);
  sort_slots<Layout>(key_of, bitmap, order);
  OrderCache::Entry* const entry = tree_.orders().note_sort(ref_);
  if (entry == nullptr && !with_sentinels) return true;
  const std::size_t shared = Layout::shared_suffix_bytes(node);
  set_sentinels(order, node.count(), [&](unsigned slot) { return Layout::sort_word(key_of(slot), shared); });
  if (entry != nullptr) entry->publish(tree_.node_at(ref_).lock, version_, order);
  return true;
}

template <NodeLayout Layout>
char* TreeScanner<Layout>::room_for_keys() {
  const std::size_t bytes = Layout::key_room(copy()) + kCopySlack;
  if (bytes <= small_keys_.size()) return small_keys_.data();
  large_keys_.resize(std::max(large_keys_.size(), bytes));
  return large_keys_.data();
}

/// Returns false if the node has changed since its header was copied.
template <NodeLayout Layout>
bool TreeScanner<Layout>::fill_page(bool whole_node) {
  const Storage& storage = tree_.storage();
  const Node& node = copy();
  const bool forward = direction_ == Direction::forward;
  const unsigned count = node.count();
  const auto wanted = static_cast<unsigned>(std::min<std::size_t>(wanted_, kSlots + 1));
  // Part of the first node is passed over, so then the neighbour is likely to be needed even for fewer.
  std::span<const std::byte> ahead;
  if (const Ref neighbour = (forward ? node.next : node.prev).load();
      neighbour > DataNode::kDead && wanted > (whole_node ? count : count / 2)) {
    prefetch_pages(neighbour);
    // A scan that is under way reads all of a neighbour, which is likely to be as large as this node.
    const std::size_t own_bytes = whole_node ? Layout::used_bytes(node) : 0;
    ahead = {&storage.at<std::byte>(neighbour), std::clamp<std::size_t>(own_bytes, Layout::kScanBytes, 2 * kPageBytes)};
    ahead = prefetch_first_portion(ahead);
  }

  SlotOrder order;
  if (node.is_sorted()) {
    order_as_stored(node.bitmap.load(), order);
  } else if (!read_order(order, !whole_node)) {
    return false;
  }
  const std::uint8_t* const slots = order.slots.data();

  // The page starts among these. A key that the node covers and that lacks its prefix is above all of its records.
  Positions start = forward && (whole_node || !from_) ? Positions{0, 0} : Positions{count, count};
  const auto from = !whole_node && from_ ? Layout::suffix_of(node, *from_) : std::nullopt;
  if (from) {
    start = node.is_sorted() ? Positions{0, count}
                             : undecided(order, count, Layout::sort_word(*from, Layout::shared_suffix_bytes(node)));
  }
  if (lacks_records_) {
    const unsigned end = forward ? std::min(count, start.end + wanted) : start.end;
    std::uint64_t needed = 0;
    for (unsigned at = start.first - (forward ? 0 : std::min(start.first, wanted)); at < end; ++at) {
      needed |= bit(slots[at]);
    }
    if (!copy_records(needed)) return false;
  }
  const auto is_before = [&, key_of = Layout::suffix_reader(storage, node)](unsigned slot) {
    const auto key = key_of(slot);
    return forward != inclusive_ ? key <= *from : key < *from;
  };
  const auto boundary =
      static_cast<unsigned>(std::partition_point(slots + start.first, slots + start.end, is_before) - slots);

  const unsigned available = forward ? count - boundary : boundary;
  const unsigned size = std::min(wanted, available);
  size_ = size;
  if (size != 0 && Layout::copy_out(storage, node, slots + boundary - (forward ? 0 : 1), forward ? 1 : -1,
                                    page().first(size), room_for_keys())) {
    hold_chains();
  }
  prefetch_for_later(ahead.data(), ahead.size());
  node_exhausted_ = size_ == available;
  return true;
}

template <NodeLayout Layout>
void TreeScanner<Layout>::hold_chains() {
  if constexpr (!Layout::kFixedSize) {
    const auto is_long = [](const Record& record) { return record.key.size() >= Layout::kOverflows; };
    std::size_t total = 0;
    for (std::size_t at = 0; at < size_; ++at) {
      if (page()[at].overflow == 0) continue;
      if (total > kMostLongKeyBytes) {
        size_ = at;
        break;
      }
      hold(page()[at].overflow);
      total += is_long(page()[at]) ? page()[at].key.size() : 0;
    }
    if (total == 0) return;
    if (total > long_keys_.size()) long_keys_.assign(total, '\0');
    char* next = long_keys_.data();
    for (Record& record : page().first(size_)) {
      if (is_long(record)) record.key = {std::exchange(next, append_bytes(next, record.key)), record.key.size()};
    }
  }
}

}  // namespace pmtree::detail
