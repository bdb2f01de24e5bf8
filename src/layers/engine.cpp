#include "pmtree/detail/engine/any_index.ipp"
#include "pmtree/detail/engine/batch.ipp"
#include "pmtree/detail/engine/compaction.ipp"
#include "pmtree/detail/engine/errors.ipp"
#include "pmtree/detail/engine/index_engine.ipp"
#include "pmtree/detail/engine/maintenance_lock.ipp"
#include "pmtree/detail/engine/raw_cursor.ipp"
#include "pmtree/detail/engine/raw_range.ipp"
#include "pmtree/detail/engine/snapshot_state.ipp"
#include "pmtree/detail/engine/store.ipp"
#include "pmtree/detail/engine/store_engine.ipp"
#include "pmtree/detail/engine/table.ipp"
#include "pmtree/detail/engine/turns.ipp"
#include "pmtree/detail/engine/write_path.ipp"

namespace pmtree::detail {

template class IndexEngine<WordLayout>;
template class IndexEngine<PackedLayout>;
template class RawCursor<WordLayout>;
template class RawCursor<PackedLayout>;
template class RawRange<WordLayout>;
template class RawRange<PackedLayout>;

}  // namespace pmtree::detail
