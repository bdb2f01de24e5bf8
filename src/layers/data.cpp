#include "pmtree/detail/data/large_values.ipp"
#include "pmtree/detail/data/node_checksum.ipp"
#include "pmtree/detail/data/node_validator.ipp"
#include "pmtree/detail/data/order_cache.ipp"
#include "pmtree/detail/data/overflow.ipp"
#include "pmtree/detail/data/packed_layout.ipp"
#include "pmtree/detail/data/slot_order.ipp"

namespace pmtree::detail {

template class NodeValidator<WordLayout>;
template class NodeValidator<PackedLayout>;
template std::uint64_t checksum_word<WordLayout>(const WordLayout::Node&, Ref, NodeState) noexcept;
template Checksum node_checksum<WordLayout>(const WordLayout::Node&, Ref, std::size_t) noexcept;
template void verify_data_node<WordLayout>(const Storage&, Ref);
template std::uint64_t checksum_word<PackedLayout>(const PackedLayout::Node&, Ref, NodeState) noexcept;
template Checksum node_checksum<PackedLayout>(const PackedLayout::Node&, Ref, std::size_t) noexcept;
template void verify_data_node<PackedLayout>(const Storage&, Ref);

}  // namespace pmtree::detail
