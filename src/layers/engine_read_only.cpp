#include "pmtree/detail/engine/live_backup.ipp"
#include "pmtree/detail/engine/read_only_store.ipp"
