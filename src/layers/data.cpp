#include "pmtree/detail/data/order_cache.ipp"
#include "pmtree/detail/data/overflow.ipp"
#include "pmtree/detail/data/packed_layout.ipp"
#include "pmtree/detail/data/slot_order.ipp"
