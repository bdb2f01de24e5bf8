#include "pmtree/detail/buffer/drainer.ipp"
#include "pmtree/detail/buffer/fences.ipp"
#include "pmtree/detail/buffer/index_buffer.ipp"
#include "pmtree/detail/buffer/late_recorder.ipp"
#include "pmtree/detail/buffer/log_file.ipp"
#include "pmtree/detail/buffer/log_format.ipp"
#include "pmtree/detail/buffer/memtable.ipp"
#include "pmtree/detail/buffer/memtable_reads.ipp"
#include "pmtree/detail/buffer/merged_scanner.ipp"
#include "pmtree/detail/buffer/reserved_values.ipp"
#include "pmtree/detail/buffer/write_buffer.ipp"
#include "pmtree/detail/buffer/write_buffer_drain.ipp"
#include "pmtree/detail/buffer/write_log.ipp"

namespace pmtree::detail {

template class MergedScanner<WordLayout>;
template class MergedScanner<PackedLayout>;

}  // namespace pmtree::detail
