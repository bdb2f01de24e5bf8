#pragma once

#include <cstddef>

#include "pmtree/detail/platform/owning_ptr.hpp"
#include "pmtree/detail/tree/tree_scanner.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class FollowedIndex;

/// A TreeScanner for an index that a writer in another process may be changing. Each page is one attempt, from the root
/// down: part of one node, with the logged writes laid over it. Nothing can be held, so it copies large values too.
template <NodeLayout Layout>
class FollowedScanner {
 public:
  using Page = typename TreeScanner<Layout>::Page;

  FollowedScanner(const FollowedIndex<Layout>& index, Reading reading);
  ~FollowedScanner();

  [[nodiscard]] Page seek(const Start<Layout>& start, std::size_t wanted);
  [[nodiscard]] Page more(std::size_t wanted);
  [[nodiscard]] bool is_current() const;

 private:
  class Pages;

  OwningPtr<Pages> pages_;
};

}  // namespace pmtree::detail
