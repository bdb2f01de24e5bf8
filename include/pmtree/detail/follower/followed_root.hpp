#pragma once

#include <cstdint>

#include "pmtree/detail/follower/follower.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

/// The root of an index that a writer in another process may drop, and whose block it may then give to another.
class FollowedRoot {
 public:
  explicit FollowedRoot(const IndexInfo& info)
      : ref_(info.root),
        is_index_(info.schema.is_index()),
        is_fixed_(info.root == kBuiltInRoot || info.root == kCatalogueRoot),
        identity_(racy_load<std::uint64_t>(info.encode().data())) {}

  [[nodiscard]] Ref ref() const noexcept { return ref_; }
  [[nodiscard]] Owner owner() const noexcept { return owner_for(ref_); }

  /// Begins an attempt's reading of the tree. Throws `closed` if the index has been dropped.
  [[nodiscard, gnu::always_inline]] const IndexRoot& enter(const Storage& storage) const {
    if (!storage.verified().is_marked(ref_)) [[unlikely]] {
      verify(storage);
    }
    const auto& root = storage.at<IndexRoot>(ref_);
    require_same(root);
    return root;
  }
  /// Ends it. A dropped tree is taken apart before any block is reused, so that is ruled out too.
  [[gnu::always_inline]] void leave(const Follower::Attempt& attempt, const IndexRoot& root) const {
    attempt.require_valid();
    if (root.state.load() != 0) [[unlikely]] {
      fail_closed();
    }
  }

  /// For an attempt that has been renewed, after which the root may be another index's.
  [[gnu::always_inline]] void require_same(const IndexRoot& root) const {
    if (root.state.load() != 0 || (!is_fixed_ && racy_load<std::uint64_t>(&root + 1) != identity_)) [[unlikely]] {
      fail_closed();
    }
  }

 private:
  [[gnu::noinline]] void verify(const Storage& storage) const {
    if (!is_fixed_ && storage.room_at(ref_) == 0) fail_closed();
    if (!is_fixed_ || storage.at<IndexRoot>(ref_).dropped()) require_same(storage.at<IndexRoot>(ref_));
    if (storage.at<IndexRoot>(ref_).state.load() != 0) storage.fail_at(ref_, "the root of an index is damaged");
    verify_root(storage, ref_, is_index_);
  }

  Ref ref_;
  bool is_index_;
  bool is_fixed_;
  std::uint64_t identity_;  // The checksum of its description, which follows the root.
};

}  // namespace pmtree::detail
