#include "pmtree/detail/platform/assert.ipp"
