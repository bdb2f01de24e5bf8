#include "pmtree/detail/search/art.ipp"
#include "pmtree/detail/search/art_audit.ipp"
#include "pmtree/detail/search/art_editor.ipp"
#include "pmtree/detail/search/art_image.ipp"
