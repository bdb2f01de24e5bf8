// All of pmtree.
#pragma once

#include "pmtree/index.hpp"
#include "pmtree/rtree.hpp"
#include "pmtree/salvage.hpp"
#include "pmtree/store.hpp"
