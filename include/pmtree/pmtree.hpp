// All of pmtree.
#pragma once

#include "pmtree/index.hpp"
