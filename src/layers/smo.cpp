#include "pmtree/detail/smo/replayer.ipp"
#include "pmtree/detail/smo/smo_log.ipp"
#include "pmtree/detail/smo/updater.ipp"
