#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pmtree/detail/follower/followed_root.hpp"
#include "pmtree/detail/spatial/recounts.hpp"

namespace pmtree::detail {

/// Queries of an R-tree that a writer in another process may be changing. Each is one attempt, and gives whole records
/// end to end. Any thread may call it.
class FollowedRTree {
 public:
  FollowedRTree(Follower& follower, const IndexInfo& info, const spatial::Space& space)
      : follower_(follower), root_(info), space_(space) {}

  /// The logged writes to the entries that match. Read before the tree, they have all that it may lack.
  void gather_logged(spatial::Relation relation, const std::uint64_t* box, spatial::Recounts& recounts) const;
  [[nodiscard]] bool has_logged() const;

  // These three read the tree alone. A null `box` matches every entry.
  [[nodiscard]] std::vector<std::uint64_t> search(spatial::Relation relation, const std::uint64_t* box) const;
  [[nodiscard]] std::vector<std::uint64_t> nearest(const void* point, std::size_t count) const;
  /// It leaves out the entries that have a recount.
  [[nodiscard]] std::uint64_t count(spatial::Recounts& recounts) const;

 private:
  class Walk;

  /// Calls `visit(leaf, slots)` with the matches in each leaf. Before each attempt it calls `restart(is_retry)`, and a
  /// retry takes back all visits since the call before.
  template <class Restart, class Visit>
  void search(spatial::Relation relation, const std::uint64_t* box, const Restart& restart, const Visit& visit) const;
  [[nodiscard]] std::vector<std::uint64_t> nearest_of_all(const void* point, std::size_t count) const;

  Follower& follower_;
  FollowedRoot root_;
  const spatial::Space& space_;
};

}  // namespace pmtree::detail
