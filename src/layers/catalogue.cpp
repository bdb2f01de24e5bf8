#include "pmtree/detail/catalogue/catalogue.ipp"
