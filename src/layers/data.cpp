#include "pmtree/detail/data/large_values.ipp"
#include "pmtree/detail/data/node_validator.ipp"
#include "pmtree/detail/data/order_cache.ipp"
#include "pmtree/detail/data/overflow.ipp"
#include "pmtree/detail/data/packed_layout.ipp"
#include "pmtree/detail/data/slot_order.ipp"

namespace pmtree::detail {

template class NodeValidator<WordLayout>;
template class NodeValidator<PackedLayout>;

}  // namespace pmtree::detail
