#include "pmtree/detail/follower/follower.ipp"
#include "pmtree/detail/follower/copied_writes.ipp"
#include "pmtree/detail/follower/followed_index.ipp"
#include "pmtree/detail/follower/followed_rtree.ipp"
#include "pmtree/detail/follower/followed_scanner.ipp"
#include "pmtree/detail/follower/log_cursor.ipp"
#include "pmtree/detail/follower/log_tail.ipp"

namespace pmtree::detail {

template class FollowedIndex<WordLayout>;
template class FollowedIndex<PackedLayout>;
template class FollowedScanner<WordLayout>;
template class FollowedScanner<PackedLayout>;

}  // namespace pmtree::detail
