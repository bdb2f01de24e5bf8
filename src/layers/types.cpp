#include "pmtree/detail/types/encoding.ipp"
#include "pmtree/detail/types/key_codec.ipp"
#include "pmtree/detail/types/names.ipp"
