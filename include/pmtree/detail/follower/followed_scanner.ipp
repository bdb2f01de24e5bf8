#include "pmtree/detail/follower/followed_scanner.hpp"

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "pmtree/detail/data/large_values.hpp"
#include "pmtree/detail/data/node_records.hpp"
#include "pmtree/detail/follower/followed_index.hpp"
#include "pmtree/detail/storage/read_ahead.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class FollowedScanner<Layout>::Pages {
 public:
  using Key = typename Layout::Key;
  using OwnedKey = typename Layout::OwnedKey;
  using Record = typename Layout::Record;
  using Attempt = Follower::Attempt;

  Pages(const FollowedIndex<Layout>& index, Reading reading) noexcept : index_(index), reading_(reading) {}

  Page seek(const Start<Layout>& start, std::size_t wanted) {
    forward_ = start.direction == Direction::forward;
    from_ = start.key || !forward_ ? std::optional<OwnedKey>(start.key) : OwnedKey();
    inclusive_ = start.inclusive || !start.key;
    return load(wanted);
  }

  Page more(std::size_t wanted) {
    if (ends_stretch_) return pass_stretch() ? load(wanted) : Page();
    return seek({forward_ ? Direction::forward : Direction::backward, page_.back().key, false}, wanted);
  }

  [[nodiscard]] bool is_current() const {
    return index_.follower().read([&](const Attempt& attempt) {
      if (!(moment_of(attempt) == moment_ && Beacon::is_at_rest(moment_.direct_changes))) return false;
      const IndexRoot& root = index_.root().enter(attempt.storage());
      const bool is_same = attempt.storage().template at<DataNode>(ref_).lock.peek() == version_;
      index_.root().leave(attempt, root);
      return is_same;
    });
  }

 private:
  /// A page stops early rather than copy more than this, so that an attempt stays short.
  static constexpr std::size_t kMostCopiedBytes = std::size_t{64} << 10;

  /// All that tells of a change which leaves a node's version as it is.
  struct Moment {
    Follower::Attachment attachment;
    std::uint64_t reuses;
    std::uint64_t visible;
    std::uint64_t direct_changes;
    friend bool operator==(const Moment&, const Moment&) = default;
  };
  struct Entry {
    Record record;
    const LogRecord* write;  // Null if it is the tree's.
    bool erase;
  };

  Page load(std::size_t wanted) {
    wanted = std::clamp<std::size_t>(wanted, 1, kSlots);
    while (forward_ || inclusive_ || *from_ != Key()) {
      index_.follower().read([&](Attempt& attempt) { read_page(attempt, wanted); });
      if (long_key_ ? fetch_long_value() : !page_.empty()) return page_;
      if (long_key_) {
        from_ = long_key_;
        inclusive_ = false;
      } else if (!pass_stretch()) {
        break;
      }
    }
    return {};
  }

  /// Moves on past all the keys that the last attempt has answered for. Returns false if there are no more.
  bool pass_stretch() {
    if (forward_ && !high_) return false;
    from_ = forward_ ? high_ : std::optional(low_);
    inclusive_ = forward_;
    return true;
  }

  [[nodiscard]] Moment moment_of(const Attempt& attempt) const noexcept {
    const Beacon& beacon = index_.follower().beacon();
    if (!attempt.is_beside_writer()) return {attempt.attachment(), 0, 0, 0};
    return {attempt.attachment(), attempt.reuses(), beacon.visible(), beacon.direct_changes()};
  }

  /// Whether a stretch of keys that starts there starts at or before the first key that is wanted.
  [[nodiscard]] bool starts_in_time(Key start) const noexcept {
    return !from_ || (forward_ || inclusive_ ? start <= *from_ : start < *from_);
  }
  [[nodiscard]] bool is_wanted(Key key) const noexcept {
    return !from_ || (key == *from_ ? inclusive_ : (key > *from_) == forward_);
  }
  [[nodiscard]] bool is_within(Key key) const noexcept { return key >= low_ && (!high_ || key < *high_); }

  /// The tree is read first. The log then has every write that the tree may show, unless one has been drained.
  void read_page(Attempt& attempt, std::size_t wanted) {
    const IndexRoot& root = index_.root().enter(attempt.storage());
    moment_ = moment_of(attempt);
    const Sequence drained = attempt.log().drained();
    entries_.clear();
    texts_.clear();
    read_node(attempt, root);
    attempt.catch_up();
    attempt.log().for_each_memtable(index_.root().owner(),
                                    [&](const Memtable& memtable) { lay_over(memtable, drained); });
    fill(attempt, wanted);
    if (attempt.log().drained() != drained) attempt.give_up();
    index_.root().leave(attempt, root);
  }

  void read_node(Attempt& attempt, const IndexRoot& root) {
    const Storage& storage = attempt.storage();
    const typename Layout::Node* node = nullptr;
    const Ref last = ref_;
    for (ref_ = index_.search(attempt, root, from_); node == nullptr;) {
      const auto seen = index_.see(attempt, ref_);
      const Ref next = seen.node->next.load();
      if (next == DataNode::kDead || !starts_in_time(Layout::anchor(*seen.node))) {
        ref_ = seen.node->prev.load();
        continue;
      }
      high_.reset();
      if (forward_) nodes_ahead_.note(storage, next, Layout::block_bytes(*seen.node));
      if (next != 0) high_.emplace(Layout::anchor(*index_.see(attempt, next).node));
      if (high_ && starts_in_time(*high_)) {
        ref_ = next;
        continue;
      }
      node = index_.copy(attempt, ref_, seen, lines_);
      version_ = seen.version;
    }
    if (ref_ != last && node->prev.load() != last && node->next.load() != last) {
      nodes_ahead_.around().restart();
      values_ahead_.around().restart();
    }
    if (!forward_) nodes_ahead_.note(storage, node->prev.load(), Layout::block_bytes(*node));
    low_ = Layout::anchor(*node);
    records_.read(storage, *node, node->bitmap.load());
    for (std::uint64_t slots = node->bitmap.load(); slots != 0; slots &= slots - 1) {
      Record record = records_[lowest_bit(slots)];
      if constexpr (!Layout::kFixedSize) {
        if (record.key.size() >= Layout::kOverflows) record.key = texts_.emplace_back(record.key);
        if (record.overflow != 0 && ref_ != last && values_ahead_.around().is_cold())
          read_value_early(storage, record.overflow, values_ahead_.around());
      }
      entries_.push_back({record, nullptr, false});
    }
    if (!std::ranges::is_sorted(entries_, {}, &Pages::key_of)) std::ranges::sort(entries_, {}, &Pages::key_of);
    if (keep_entries([&](Key key) { return is_within(key); })) storage.fail_at(ref_, "a key is in the wrong node");
    keep_entries([&](Key key) { return is_wanted(key); });
  }

  /// Drops the entries outside a range of keys, and returns whether there were any. They are sorted, so those are at
  /// the ends.
  template <class F>
  bool keep_entries(const F& is_in_range) {
    const std::size_t before = entries_.size();
    while (!entries_.empty() && !is_in_range(key_of(entries_.back()))) entries_.pop_back();
    entries_.erase(entries_.begin(), std::ranges::find_if(entries_, is_in_range, &Pages::key_of));
    return entries_.size() != before;
  }

  static Key key_of(const Entry& entry) noexcept { return entry.record.key; }

  /// A memtable is read a range at a time, so it may narrow the stretch that the page answers for.
  void lay_over(const Memtable& memtable, Sequence drained) {
    const KeyBytes from(from_ ? Key(*from_) : Key());
    const KeyBytes low(forward_ ? Key(*from_) : Key(low_));
    const KeyBytes high(high_ ? Key(*high_) : Key());
    const Memtable::Request request = {from_ ? std::optional(from.view()) : std::nullopt, !forward_ && !inclusive_,
                                       low.view(), high_ ? std::optional(high.view()) : std::nullopt};
    [[maybe_unused]] const bool read = memtable.read(request, UINT64_MAX, slice_);
    PMTREE_ASSERT(read, "a copy of the log takes no writes while it is read");
    if (const Key own = Layout::key_from_bytes(slice_.low); own > low_) low_ = own;
    if (const Key own = Layout::key_from_bytes(slice_.high.value_or("")); slice_.high && (!high_ || own < *high_))
      high_ = own;

    merged_.clear();
    auto older = entries_.begin();
    for (const Memtable::Entry& entry : slice_.entries) {
      const Logged write = memtable.write_of(entry);
      const Record record = to_write<Layout>(write.change()).record;
      if (write.record->sequence <= drained || !is_wanted(record.key)) continue;
      for (; older != entries_.end() && key_of(*older) <= record.key; ++older) {
        if (key_of(*older) != record.key) merged_.push_back(*older);
      }
      merged_.push_back({record, write.record, write.erase});
    }
    merged_.insert(merged_.end(), older, entries_.end());
    entries_.swap(merged_);
  }

  void fill(const Attempt& attempt, std::size_t wanted) {
    page_.clear();
    long_key_.reset();
    ends_stretch_ = false;
    keep_entries([&](Key key) { return is_within(key); });
    if (!forward_) std::ranges::reverse(entries_);
    std::size_t copied = 0;
    for (const Entry& entry : entries_) {
      if (page_.size() == wanted || copied > kMostCopiedBytes) return;
      if (entry.erase) continue;
      Record record = entry.record;
      if (!copy_outside(attempt, record, entry.write, copied)) {
        if (page_.empty()) long_key_.emplace(record.key);
        return;
      }
      page_.push_back(record);
    }
    ends_stretch_ = true;
  }

  /// Copies what lies outside the node. Returns false for a value of several blocks.
  bool copy_outside([[maybe_unused]] const Attempt& attempt, [[maybe_unused]] Record& record,
                    [[maybe_unused]] const LogRecord* write, [[maybe_unused]] std::size_t& copied) {
    if constexpr (!Layout::kFixedSize) {
      const Ref chain = std::exchange(record.overflow, 0);
      if (chain == 0 && write == nullptr) return true;
      if (reading_ == Reading::keys) {
        record.value = {};
      } else if (chain != 0) {
        values_ahead_.around().note(attempt.storage(), chain);
        const OverflowPiece header = index_.header_of(attempt, chain, write);
        note_value(attempt.storage(), chain, header, values_ahead_);
        if (header.next() != 0) return false;
        static_cast<void>(trusted_chain(attempt.storage(), chain));
        record.value = {&attempt.storage().template at<char>(header.whole_value(chain)), header.value_bytes};
      }
      const std::string_view both = texts_.emplace_back(record.key).append(record.value);
      record = {both.substr(0, record.key.size()), both.substr(record.key.size())};
      copied += both.size();
    }
    return true;
  }

  /// Makes a page of that one record, unless it has been erased since.
  bool fetch_long_value() {
    if constexpr (!Layout::kFixedSize) {
      std::string& value = texts_.emplace_back();
      const auto room = [&](std::size_t size) {
        value.resize(size);
        return value.data();
      };
      if (index_.get(*long_key_, room)) page_.push_back({*long_key_, value});
    }
    return !page_.empty();
  }

  const FollowedIndex<Layout>& index_;
  const Reading reading_;
  bool forward_ = true;
  std::optional<OwnedKey> from_;  // None: backward from the very end.
  bool inclusive_ = true;

  // The last attempt's.
  Moment moment_ = {};
  Ref ref_ = 0;
  Version version_ = {};
  OwnedKey low_ = {};  // It answers for the keys from here up to `high_`.
  std::optional<OwnedKey> high_;
  std::optional<OwnedKey> long_key_;  // The first record's, if its value is too long for an attempt.
  std::vector<Record> page_;
  bool ends_stretch_ = false;  // No record lies between the page and the end of those keys.

  ReadAhead nodes_ahead_;
  ReadAhead values_ahead_;
  std::vector<typename FollowedIndex<Layout>::Line> lines_;
  NodeRecords<Layout> records_;
  std::deque<std::string> texts_;
  std::vector<Entry> entries_;
  std::vector<Entry> merged_;
  Memtable::Slice slice_;
};

template <NodeLayout Layout>
FollowedScanner<Layout>::FollowedScanner(const FollowedIndex<Layout>& index, Reading reading)
    : pages_(reporting_memory("scan", [&] { return std::make_unique<Pages>(index, reading); })) {}

template <NodeLayout Layout>
FollowedScanner<Layout>::~FollowedScanner() = default;

template <NodeLayout Layout>
auto FollowedScanner<Layout>::seek(const Start<Layout>& start, std::size_t wanted) -> Page {
  return pages_->seek(start, wanted);
}

template <NodeLayout Layout>
auto FollowedScanner<Layout>::more(std::size_t wanted) -> Page {
  return pages_->more(wanted);
}

template <NodeLayout Layout>
bool FollowedScanner<Layout>::is_current() const {
  return pages_->is_current();
}

}  // namespace pmtree::detail
