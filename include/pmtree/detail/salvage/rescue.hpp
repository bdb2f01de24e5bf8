// Each copies the records of one kind of store into a new store in `dir`, closes that, and completes the report.
#pragma once

#include <filesystem>
#include <string_view>

#include "pmtree/detail/salvage/damaged_store.hpp"

namespace pmtree::detail {

inline constexpr std::string_view kMissing = "records are missing";
inline constexpr std::string_view kDoubtful = "a damaged chunk may have given wrong records";

void rescue_rtree(DamagedStore& source, const std::filesystem::path& dir, const Environment& environment,
                  SalvageReport& report);
void rescue_index(DamagedStore& source, const std::filesystem::path& dir, const Environment& environment,
                  SalvageReport& report);

}  // namespace pmtree::detail
