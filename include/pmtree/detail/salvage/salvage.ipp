#include "pmtree/detail/salvage/salvage.hpp"

#include "pmtree/detail/salvage/rescue.hpp"
#include "pmtree/detail/storage/staged_copy.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

SalvageReport salvage(const std::filesystem::path& from, const std::filesystem::path& to,
                      const SalvageOptions& options) {
  return reporting_memory(from, [&] {
    SalvageReport report;
    DamagedStore source(from, options, report);
    StagedCopy staged(to, source.folder(), source.file_access(), options.environment.probe);
    (report.schema.kind == "index" ? rescue_index : rescue_rtree)(source, staged.path(), options.environment, report);
    if (source.lost_power()) report.doubtful_records = report.records;
    staged.publish();
    return report;
  });
}

}  // namespace pmtree::detail
