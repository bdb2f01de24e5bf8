// Each copies the records of one kind of store into a new store in `dir`, closes that, and completes the report.
#pragma once

#include <filesystem>

#include "salvage/wreck.hpp"

namespace pmtree::detail {

void rescue_index(Wreck& wreck, const std::filesystem::path& dir, const Environment& environment,
                  SalvageReport& report);

}  // namespace pmtree::detail
