#include "pmtree/detail/history/history.ipp"
#include "pmtree/detail/history/backlog.ipp"
#include "pmtree/detail/history/copies.ipp"
#include "pmtree/detail/history/index_copy.ipp"
#include "pmtree/detail/history/recorder.ipp"
#include "pmtree/detail/history/shared_value.ipp"
#include "pmtree/detail/history/slab_heap.ipp"
#include "pmtree/detail/history/snapshot_list.ipp"
#include "pmtree/detail/history/undo_tree.ipp"

namespace pmtree::detail {

template class IndexCopy<WordLayout>;
template class IndexCopy<PackedLayout>;

}  // namespace pmtree::detail
