#include "pmtree/detail/engine/contention.ipp"
#include "pmtree/detail/engine/copier.ipp"
#include "pmtree/detail/engine/edits.ipp"
#include "pmtree/detail/engine/transaction.ipp"
#include "pmtree/detail/engine/transaction_part.ipp"
#include "pmtree/detail/engine/transaction_state.ipp"
#include "pmtree/detail/engine/view_scanner.ipp"
#include "pmtree/detail/engine/viewpoint.ipp"

namespace pmtree::detail {

template struct Edits<WordLayout>;
template struct Edits<PackedLayout>;
template class TransactionPart<WordLayout>;
template class TransactionPart<PackedLayout>;
template class ViewScanner<WordLayout>;
template class ViewScanner<PackedLayout>;
template class Viewpoint<WordLayout>;
template class Viewpoint<PackedLayout>;

}  // namespace pmtree::detail
