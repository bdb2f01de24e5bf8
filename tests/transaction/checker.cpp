#include "transaction/checker.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace pmtree::testing {
namespace {

using Point = std::pair<std::vector<std::size_t>, Cells>;

bool replay(const Operation& operation, Cells& cells) {
  return std::ranges::all_of(operation.accesses, [&](const Access& access) {
    std::uint64_t& cell = cells.at(access.cell);
    if (access.kind == Access::write) cell = access.value;
    return (access.kind == Access::is_present ? std::uint64_t{cell != 0} : cell) == access.value;
  });
}

::testing::AssertionResult stuck_at(const Point& point, const std::vector<std::vector<Operation>>& threads) {
  auto failure = ::testing::AssertionFailure() << "no order goes on from " << ::testing::PrintToString(point.second);
  for (std::size_t thread = 0; thread < threads.size(); ++thread) {
    const std::size_t done = point.first[thread];
    for (std::size_t at = std::max<std::size_t>(done, 2) - 2; at < std::min(done + 2, threads[thread].size()); ++at) {
      const Operation& operation = threads[thread][at];
      failure << "\nthread " << thread << (at < done ? " did " : " will ") << operation.start << '-' << operation.end;
      for (const Access& access : operation.accesses)
        failure << ' ' << "rwp"[access.kind] << access.cell << '=' << access.value;
    }
  }
  return failure;
}

}  // namespace

/// A depth-first search over how far each thread has got, and with what in the cells.
::testing::AssertionResult is_serializable(const std::vector<std::vector<Operation>>& threads) {
  std::set<Point> seen = {{std::vector<std::size_t>(threads.size()), {}}};
  for (std::vector<Point> pending = {*seen.begin()}; !pending.empty();) {
    const Point point = std::move(pending.back());
    pending.pop_back();
    std::uint64_t first_end = UINT64_MAX;
    for (std::size_t thread = 0; thread < threads.size(); ++thread) {
      const std::size_t done = point.first[thread];
      if (done < threads[thread].size()) first_end = std::min(first_end, threads[thread][done].end);
    }
    if (first_end == UINT64_MAX) return ::testing::AssertionSuccess();
    for (std::size_t thread = 0; thread < threads.size(); ++thread) {
      const std::size_t done = point.first[thread];
      if (done == threads[thread].size() || threads[thread][done].start > first_end) continue;
      Point next = point;
      ++next.first[thread];
      if (replay(threads[thread][done], next.second) && seen.insert(next).second) pending.push_back(std::move(next));
    }
  }
  const auto progress = [](const Point& point) { return std::reduce(point.first.begin(), point.first.end()); };
  return stuck_at(*std::ranges::max_element(seen, {}, progress), threads);
}

}  // namespace pmtree::testing
