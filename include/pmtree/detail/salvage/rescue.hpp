// Each copies the records of one kind of tree into an empty table of the same types, and adds to the report.
#pragma once

#include <span>
#include <string_view>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/engine/table.hpp"
#include "pmtree/detail/salvage/survey.hpp"

namespace pmtree::detail {

inline constexpr std::string_view kMissing = "records are missing";
inline constexpr std::string_view kDoubtful = "a damaged chunk may have given wrong records";

// `logged` are its writes in the write log, the last to each key.
void rescue_rtree(DamagedStore& source, const FoundIndex& found, std::span<const Change> logged, Table& copy,
                  SalvageReport& report);
void rescue_index(DamagedStore& source, const FoundIndex& found, std::span<const Change> logged, Table& copy,
                  SalvageReport& report);

}  // namespace pmtree::detail
