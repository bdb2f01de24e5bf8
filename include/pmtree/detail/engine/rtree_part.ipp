#include "pmtree/detail/engine/rtree_part.hpp"

#include <algorithm>

#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"

namespace pmtree::detail {
namespace {

/// Testing so many keys costs about as much as narrowing their stretch does.
constexpr unsigned kFewKeys = 16;

}  // namespace

bool for_each_changed(const RTreeEngine& engine, spatial::Relation relation, const std::uint64_t* box, Time since,
                      FunctionRef<bool(const UndoRecord&, const spatial::Record&)> visit) {
  const UndoTree& tree = engine.undo_tree();
  const auto is_crowded = [&](const KeyInterval& keys) {
    unsigned count = 0;
    return !tree.for_each(keys, true, since, [&](const UndoRecord& /*newest*/) { return ++count <= kFewKeys; });
  };
  return spatial::for_each_stretch(engine.space(), box, is_crowded, [&](const KeyInterval& keys) {
    return tree.for_each(keys, true, since, [&](const UndoRecord& newest) {
      const spatial::Record record = spatial::record_in(newest.key());
      return (box != nullptr && !engine.space().stands_in(relation, record.data(), box)) || visit(newest, record);
    });
  });
}

spatial::Recount RTreePart::own_write(std::string_view key) const noexcept {
  const auto found = writes_.find(key);
  return found != writes_.end() ? found->second : spatial::Recount();
}

void RTreePart::write(std::string_view key, spatial::Recount recount) {
  const auto place = writes_.lower_bound(key);
  if (place != writes_.end() && place->first == key) {
    place->second = recount;
    return;
  }
  const WriteSize size = {transaction_.size.keys + 1, transaction_.size.bytes + key.size()};
  size.require_within_limits();
  writes_.emplace_hint(place, key, recount);
  transaction_.size = size;
}

void RTreePart::gather_own_writes(spatial::Relation relation, const std::uint64_t* box,
                                  spatial::Recounts& recounts) const {
  const spatial::Space& space = engine().space();
  const auto has = [&](const KeyInterval& keys, auto at) {
    return at != writes_.end() && (!keys.high || at->first < *keys.high);
  };
  const auto is_crowded = [&](const KeyInterval& keys) {
    unsigned count = 0;
    for (auto at = writes_.lower_bound(keys.low); has(keys, at) && count <= kFewKeys; ++at) ++count;
    return count > kFewKeys;
  };
  spatial::for_each_stretch(space, box, is_crowded, [&](const KeyInterval& keys) {
    for (auto at = writes_.lower_bound(keys.low); has(keys, at); ++at) {
      const spatial::Record record = spatial::record_in(at->first);
      if (space.stands_in(relation, record.data(), box)) recounts.add(record.data(), at->second);
    }
    return true;
  });
}

void RTreePart::note_window(spatial::Relation relation, const std::uint64_t* box) {
  Window& window = windows_.emplace_back(Window{relation, {}});
  std::copy_n(box, engine().space().record_words() - 1, window.box.begin());
}

bool RTreePart::has_read() const noexcept {
  return !windows_.empty() || std::ranges::any_of(erased_, [](const auto& erased) { return erased.second; });
}

bool RTreePart::is_unchanged(const ListedSnapshot& since, std::uint32_t holder,
                             bool /*with_unasked_ranges*/) const noexcept {
  const auto window_stands = [&](const Window& window) {
    return for_each_changed(engine(), window.relation, window.box.data(), since.time,
                            [&](const UndoRecord& newest, const spatial::Record& /*record*/) {
                              return !newest.has_changed_since(since.time, holder);
                            });
  };
  const auto erased_stands = [&](const auto& erased) {
    const UndoRecord* const newest = erased.second ? engine().undo_tree().find(erased.first) : nullptr;
    return newest == nullptr || !newest->has_changed_since(since.time, holder);
  };
  return std::ranges::all_of(windows_, window_stands) && std::ranges::all_of(erased_, erased_stands);
}

std::span<RTreeWrite::Item> RTreePart::sorted_writes() {
  sorted_.clear();
  sorted_.reserve(writes_.size());
  for (const auto& [key, recount] : writes_) sorted_.push_back({key, recount});
  return sorted_;
}

void RTreePart::forget() noexcept {
  writes_.clear();
  sorted_.clear();
  windows_.clear();
  erased_.clear();
}

}  // namespace pmtree::detail
