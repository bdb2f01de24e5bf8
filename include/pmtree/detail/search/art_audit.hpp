#pragma once

#include <functional>
#include <string_view>

#include "pmtree/detail/storage/audit.hpp"

namespace pmtree::detail {

/// Claims and checks every ART node, and calls `visit(holder, anchor, leaf)` for each anchor in ascending order.
void audit_art(Audit& audit, const Storage& storage, Ref root_word,
               const std::function<void(Ref, std::string_view, Ref)>& visit);

}  // namespace pmtree::detail
