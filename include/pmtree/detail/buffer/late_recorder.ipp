#include "pmtree/detail/buffer/late_recorder.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/data/view_sink.hpp"

namespace pmtree::detail {
namespace {

/// The drainer's thread also syncs the log on time, so a step ends after so many ranges, or once it has saved so much.
constexpr unsigned kRangesInARecordingStep = 8;
constexpr std::uint64_t kBytesInARecordingStep = std::uint64_t{4} << 20;
/// The cache misses, or the reads of the disk, of so many keys overlap.
constexpr std::size_t kRecordedAtOnce = 32;

}  // namespace

LateRecorder::LateRecorder(History& history, const MemtableSet& set, const MemtableSet* older, Sequence after,
                           Sequence last) noexcept
    : history_(history), set_(set), older_(older), after_(after), last_(last) {
  for (const auto& [root, member] : set.members()) all_ranges_ += member.memtable.ranges();
}

double LateRecorder::share_done() const noexcept {
  return ranges_done_ != 0 ? static_cast<double>(ranges_done_) / static_cast<double>(all_ranges_) : 0;
}

bool LateRecorder::step() {
  if (after_ >= last_) return false;
  const std::unique_lock recording = history_.keep_recording();
  if (!recording) return false;
  const std::optional<Time> oldest = horizon_ != nullptr ? horizon_->oldest_from(0) : std::nullopt;
  // Only the first need be fresh: whoever is not in that sees all of the set.
  horizon_ = history_.snapshots().horizon(horizon_ == nullptr);
  if (!horizon_->newest_before_logged(last_)) return false;
  if (horizon_->oldest_from(0) != oldest) no_room_before_ = 0;
  bool goes_on = true;
  bytes_ = 0;
  for (unsigned ranges = 0; goes_on && ranges < kRangesInARecordingStep && bytes_ < kBytesInARecordingStep; ++ranges)
    goes_on = record_range();
  if (bytes_ != 0 && !history_.is_tidy()) static_cast<void>(history_.tidy(bytes_));
  return goes_on;
}

bool LateRecorder::record_range() {
  const auto found = set_.members().lower_bound(root_);
  if (found == set_.members().end()) return false;
  if (std::exchange(root_, found->first) != found->first) key_ = {};
  const MemtableSet::Member& member = found->second;
  const UndoTree* const undo_tree = member.index.undo_tree().get();
  const std::optional<Sequence> since =
      undo_tree != nullptr ? horizon_->logged_from(undo_tree->copies()->copied_before()) : std::nullopt;
  slice_.high.reset();
  if (since && *since < last_) {
    [[maybe_unused]] const bool read = member.memtable.read({key_, false, key_}, UINT64_MAX, slice_);
    PMTREE_ASSERT(read, "a set takes no writes while it is recorded");
    if (!member.index.visit_ordered([&](auto* tree) { return record_slice(*tree, member, *since); })) return true;
    ++ranges_done_;
  }
  key_ = slice_.high.value_or("");
  root_ += slice_.high ? 0 : 1;
  return true;
}

template <NodeLayout Layout>
bool LateRecorder::record_slice(Tree<Layout>& tree, const MemtableSet::Member& member, Sequence since) {
  const Memtable& memtable = member.memtable;
  for (const Memtable::Entry& entry : slice_.entries) prefetch(memtable.write_of(entry).record, kLineBytes);
  std::erase_if(slice_.entries, [&](const Memtable::Entry& entry) {
    const LogRecord& record = *memtable.write_of(entry).record;
    return record.sequence <= std::max(since, after_) || record.key() < key_;  // The read compares only sort words.
  });

  Participant& self = tree.storage().participants().self();
  std::array<typename Layout::LookupKey, kRecordedAtOnce> lookups;
  std::array<Art::Search, kRecordedAtOnce> searches;
  for (std::span<const Memtable::Entry> rest = slice_.entries; !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kRecordedAtOnce);
    for (std::size_t at = 0; at < count; ++at)
      lookups[at] = typename Layout::LookupKey(Layout::key_from_bytes(memtable.write_of(rest[at]).record->key()));
    Epoch epoch = 0;
    {
      const Epochs::Pin pin(history_.epochs(), self);
      epoch = pin.epoch();
      tree.hint_all(self, std::span(lookups).first(count), searches);
    }
    tree.storage().persistence().reached(Moment::before_history);
    for (std::size_t at = 0; at < count; ++at) {
      key_ = memtable.write_of(rest[at]).record->key();
      if (bytes_ >= kBytesInARecordingStep) return false;
      const std::uint32_t hash = lookups[at].hash() ^ member.index.salt();
      for (find_old_values(member, key_, hash, since); !old_values_.empty(); old_values_.pop_back()) {
        const OldValue& old = old_values_.back();
        add(member.index, key_, hash, read(tree, lookups[at], {epoch, searches[at].here}, old), old.stamp);
      }
    }
    rest = rest.subspan(count);
  }
  return true;
}

/// A write's own time is not known any more if the clock has ticked since. But all that matters is which snapshots are
/// older, so it gets the time just after the newest of those.
void LateRecorder::find_old_values(const MemtableSet::Member& member, std::string_view key, std::uint32_t hash,
                                   Sequence since) {
  Time saved_before = 0;
  {
    const Epochs::Pin pin(history_.epochs(), member.index.base().storage().participants().self());
    if (const UndoRecord* const newest = member.index.undo_tree()->find(key)) saved_before = newest->last_stamp();
  }
  writes_.clear();
  member.memtable.append_writes_to(key, hash, writes_);
  old_values_.clear();
  for (auto write = writes_.begin(); write != writes_.end() && write->record->sequence > std::max(since, after_);) {
    const std::size_t reader = horizon_->newest_before_logged(write->record->sequence).value();
    if (horizon_->snapshots[reader] < saved_before) break;
    const Sequence last = std::max(horizon_->logged[reader], after_);
    write = std::find_if(write, writes_.end(), [&](const Logged& older) { return older.record->sequence <= last; });
    old_values_.push_back(
        {write != writes_.end() ? std::optional(*write) : std::nullopt, horizon_->snapshots[reader] + 1});
  }
  if (older_ == nullptr || old_values_.empty() || old_values_.back().write) return;
  if (const auto older = older_->members().find(root_); older != older_->members().end())
    old_values_.back().write = older->second.memtable.find(key, hash);
}

template <NodeLayout Layout>
SharedValue LateRecorder::read(Tree<Layout>& tree, const typename Layout::LookupKey& lookup, KeptHint hint,
                               const OldValue& old) {
  const std::optional<Logged>& write = old.write;
  if (write && !write->by_pointer()) return write->erase ? SharedValue() : keep(write->record->value(), old.stamp);
  Storage& storage = tree.storage();
  const auto read_into = [&](auto sink) {
    {
      Participant& self = storage.participants().self();
      const Epochs::Pin pin(storage.epochs(), self);
      const auto take = [&](const typename Layout::Node& found, unsigned slot, Version seen) {
        return Layout::read_value(storage, found, slot, seen, sink);
      };
      if (!write && hint.epoch != storage.epochs().current()) hint.node = tree.hint(self, lookup);
      if (!write && !tree.find(self, lookup, hint.node, take)) return SharedValue();
      if constexpr (!Layout::kFixedSize) {
        if (write) Layout::read_chain(storage, write->change().pointer().first, sink);
      }
    }
    const auto value = sink.result();
    return keep(value_bytes(value), old.stamp);
  };
  try {
    if constexpr (Layout::kFixedSize) {
      return read_into(OwnedSink<Layout>());
    } else {
      return read_into(ViewSink(storage));
    }
  } catch (const Error& error) {
    if (error.code() == Errc::no_space) throw std::bad_alloc();  // The caller would take that for a full store.
    if (error.code() != Errc::corrupt) throw;
    return SharedValue::lost();  // A damaged value must not keep the drain from replacing it.
  }
}

SharedValue LateRecorder::keep(std::string_view value, Time stamp) {
  return SharedValue::if_room(value, history_.heap(), [&](std::size_t bytes) { return make_room(bytes, stamp); });
}

bool LateRecorder::make_room(std::uint64_t bytes, Time stamp) {
  if (stamp > no_room_before_ && !history_.make_room(bytes, stamp)) no_room_before_ = stamp;
  return stamp > no_room_before_;
}

void LateRecorder::add(const IndexBuffer& index, std::string_view key, std::uint32_t hash, SharedValue value,
                       Time stamp) {
  history_.filter().prefetch_to_add(hash);
  UndoRecord::Owned record = UndoRecord::make(history_.heap(), key, UndoRecord::kDrainer);
  record->value = std::move(value);
  record->stamp.store(stamp, std::memory_order_relaxed);
  const std::size_t bytes = record->memory_bytes();
  static_cast<void>(make_room(bytes, stamp));  // A commit under way must find the key all the same.
  history_.push(index.undo_tree(), *record, index.base().storage().participants().self(), {});
  history_.count(bytes);
  record.release()->holder.store(0, std::memory_order_release);
  history_.filter().add(hash, stamp);
  bytes_ += bytes;
}

}  // namespace pmtree::detail
