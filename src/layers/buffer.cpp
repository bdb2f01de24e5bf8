#include "pmtree/detail/buffer/drainer.ipp"
#include "pmtree/detail/buffer/log_file.ipp"
#include "pmtree/detail/buffer/log_format.ipp"
#include "pmtree/detail/buffer/log_replay.ipp"
#include "pmtree/detail/buffer/merged_scanner.ipp"
#include "pmtree/detail/buffer/range_buffer.ipp"
#include "pmtree/detail/buffer/range_table.ipp"
#include "pmtree/detail/buffer/write_buffer.ipp"
#include "pmtree/detail/buffer/write_log.ipp"

namespace pmtree::detail {

template std::size_t drain_some(Tree<WordLayout>&, std::span<const Write<WordLayout>>);
template std::size_t drain_some(Tree<PackedLayout>&, std::span<const Write<PackedLayout>>);
template class Drainer<WordLayout>;
template class Drainer<PackedLayout>;
template void replay_write_log(Tree<WordLayout>&);
template void replay_write_log(Tree<PackedLayout>&);
template class MergedScanner<WordLayout>;
template class MergedScanner<PackedLayout>;
template class WriteBuffer<WordLayout>;
template class WriteBuffer<PackedLayout>;

}  // namespace pmtree::detail
