#include "pmtree/detail/engine/engine.ipp"
#include "pmtree/detail/engine/any_index.ipp"
#include "pmtree/detail/engine/errors.ipp"

namespace pmtree::detail {

template class Engine<WordLayout>;
template class Engine<PackedLayout>;

}  // namespace pmtree::detail
