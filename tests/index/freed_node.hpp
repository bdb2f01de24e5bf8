#pragma once

#include <cstring>

#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::testing {

/// Frees a node that has been unlinked, and fills its header as the block's next user might.
template <class Layout>
void free_and_overwrite(detail::Tree<Layout>& tree, detail::Ref unlinked) {
  tree.forest().updater().catch_up();
  tree.storage().reclaim();
  auto& node = tree.storage().template at<typename Layout::Node>(unlinked);
  detail::unpoison(std::as_bytes(std::span(&node, 1)));
  std::memset(static_cast<void*>(&node), 0x7e, sizeof node);
}

}  // namespace pmtree::testing
