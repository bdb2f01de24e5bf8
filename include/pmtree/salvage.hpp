#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace pmtree {

struct SalvageReport {
  std::uint64_t records = 0;           ///< In the copy.
  std::uint64_t doubtful_records = 0;  ///< Those of them that look sound, but may be wrong or out of date.
  std::vector<std::string> problems;   ///< Each names its file. Empty only if nothing was lost or is doubtful.
};

/// Copies every readable record of the store in `from` into a new store in the new or empty folder `to`. It never
/// writes to `from`, which must not have a writer. `numa_dirs` are the source's; the copy lies in one folder.
///
/// Damage goes into the report. It throws if there is no store, if no pool's header is left, or if the copy cannot be
/// made.
[[nodiscard]] SalvageReport salvage(const std::filesystem::path& from, const std::filesystem::path& to,
                                    const std::vector<std::filesystem::path>& numa_dirs = {});

}  // namespace pmtree
