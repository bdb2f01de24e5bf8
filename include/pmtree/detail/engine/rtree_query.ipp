// Queries of an R-tree as it is now. Each gathers the buffered writes first, and lays them over what it then finds in
// the tree. A write that a drain moves meanwhile is thus in one or both, and counts once.
#include <algorithm>

#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/spatial/search.hpp"

namespace pmtree::detail {
namespace {

/// What looking at the buffer costs a query, in the unit of `WriteBuffer::note_skipped`: once, and for so many entries.
constexpr std::uint64_t kSkipsInAQuery = 4;
constexpr std::uint64_t kEntriesInASkip = 16;

}  // namespace

bool RTreeEngine::has_buffered() {
  if (followed_) return followed_->has_logged();
  if (own_buffer_ == nullptr) return false;
  if (!own_buffer_->is_empty()) return true;
  if (!buffered_->is_empty()) {
    if (const std::unique_lock no_writer(writing_, std::try_to_lock); no_writer && own_buffer_->is_empty())
      buffered_->clear();
  }
  return false;
}

void RTreeEngine::search(spatial::Relation relation, const std::uint64_t* box, BatchVisitor visit) {
  const std::filesystem::path& path = tree_.storage().path();
  const std::size_t words = space().record_words();
  spatial::Recounts recounts(space());
  Records records;
  std::span<const std::uint64_t> buffered;
  reporting_memory(path, [&] {
    if (followed_) {
      followed_->gather_logged(relation, box, recounts);
      records = followed_->search(relation, box);
      recounts.lay_over(records);
    } else if (has_buffered()) {
      buffered_->gather(relation, box, recounts);
      buffered = recounts.entries(records);
      store().write_path().buffer()->note_skipped(kSkipsInAQuery + buffered.size() / words / kEntriesInASkip);
    }
  });
  if (followed_) return static_cast<void>(visit(records, true));
  if (!buffered.empty() && !visit(buffered, false)) return;

  for (spatial::WindowSearch search(relation, box);;) {
    const std::span batch = reporting_memory(path, [&]() -> std::span<const std::uint64_t> {
      const std::span found = search.next(tree_);
      if (recounts.empty() || found.empty()) return found;
      recounts.index();
      records.clear();
      for (const std::uint64_t* record = found.data(); record != found.data() + found.size(); record += words) {
        if (!recounts.takes(record)) records.insert(records.end(), record, record + words);
      }
      return records;
    });
    if (!visit(batch, search.finished()) || search.finished()) return;
  }
}

auto RTreeEngine::search(spatial::Relation relation, const std::uint64_t* box) -> Records {
  Records records;
  search(relation, box, [&](std::span<const std::uint64_t> batch, bool /*is_last*/) {
    reporting_memory(tree_.storage().path(), [&] {
      spatial::require_room(tree_.storage(), records.size() + batch.size());
      records.insert(records.end(), batch.begin(), batch.end());
    });
    return true;
  });
  return records;
}

std::uint64_t RTreeEngine::count_followed() {
  spatial::Recounts recounts(space());
  followed_->gather_logged(spatial::Relation::intersects, nullptr, recounts);
  Records room;
  const std::uint64_t logged = recounts.entries(room).size() / space().record_words();
  return logged + followed_->count(recounts);
}

auto RTreeEngine::nearest_in_tree(const std::uint64_t* point, std::size_t count) -> Records {
  return followed_ ? followed_->nearest(point, count) : spatial::find_nearest(tree_, point, count);
}

auto RTreeEngine::nearest(const std::uint64_t* point, std::size_t count) -> Records {
  if (!has_buffered()) return nearest_in_tree(point, count);
  return nearest(point, count,
                 [&](const std::uint64_t* window) { return search(spatial::Relation::intersects, window); });
}

/// The tree and the buffer only suggest how far to look. What lies within that distance comes from a window.
auto RTreeEngine::nearest(const std::uint64_t* point, std::size_t count,
                          FunctionRef<Records(const std::uint64_t*)> search) -> Records {
  const std::size_t words = space().record_words();
  for (std::size_t guess = count; guess != 0; guess = guess > SIZE_MAX / 4 ? SIZE_MAX : 4 * guess) {
    const Records stored = nearest_in_tree(point, guess);
    spatial::Distance reach = stored.size() / words == guess
                                  ? space().distance_to(&stored[stored.size() - words], point)
                                  : spatial::kInfinitelyFar;
    if (buffered_) reach = std::min(reach, buffered_->reach_of(point, guess));
    spatial::Record window = {};
    space().around(point, reach, window.data());

    const Records found = search(window.data());
    std::vector<std::pair<spatial::Distance, std::size_t>> near;
    for (std::size_t at = 0; at < found.size(); at += words) {
      if (const spatial::Distance own = space().distance_to(&found[at], point); own <= reach)
        near.emplace_back(own, at);
    }
    if (near.size() < count && reach != spatial::kInfinitelyFar) continue;
    const auto end = near.begin() + static_cast<std::ptrdiff_t>(std::min(count, near.size()));
    std::partial_sort(near.begin(), end, near.end());
    Records nearest;
    for (auto each = near.begin(); each != end; ++each)
      nearest.insert(nearest.end(), &found[each->second], &found[each->second] + words);
    return nearest;
  }
  return {};
}

}  // namespace pmtree::detail
