#include "pmtree/detail/tree/tree.ipp"
#include "pmtree/detail/tree/bulk_merge.ipp"
#include "pmtree/detail/tree/checked_locator.ipp"
#include "pmtree/detail/tree/compaction.ipp"
#include "pmtree/detail/tree/early_splitter.ipp"
#include "pmtree/detail/tree/forest.ipp"
#include "pmtree/detail/tree/large_write.ipp"
#include "pmtree/detail/tree/locked_run.ipp"
#include "pmtree/detail/tree/overwrite.ipp"
#include "pmtree/detail/tree/restructure.ipp"
#include "pmtree/detail/tree/tree_audit.ipp"
#include "pmtree/detail/tree/tree_free.ipp"
#include "pmtree/detail/tree/tree_scanner.ipp"
#include "pmtree/detail/tree/tree_update.ipp"
#include "pmtree/detail/tree/write_list.ipp"

namespace pmtree::detail {

template class CheckedLocator<WordLayout>;
template class CheckedLocator<PackedLayout>;
template class EarlySplitter<WordLayout>;
template class EarlySplitter<PackedLayout>;
template class LockedRun<WordLayout>;
template class LockedRun<PackedLayout>;
template class Restructure<WordLayout>;
template class Restructure<PackedLayout>;
template class Tree<WordLayout>;
template class Tree<PackedLayout>;
template class TreeCompaction<WordLayout>;
template class TreeCompaction<PackedLayout>;
template void audit_tree(Audit&, Tree<WordLayout>&);
template void audit_tree(Audit&, Tree<PackedLayout>&);
template class TreeScanner<WordLayout>;
template class TreeScanner<PackedLayout>;
template void keep_last_writes(std::vector<Write<WordLayout>>&);
template void keep_last_writes(std::vector<Write<PackedLayout>>&);

}  // namespace pmtree::detail
