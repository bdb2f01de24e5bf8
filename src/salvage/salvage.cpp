#include "pmtree/detail/salvage.hpp"

#include "pmtree/detail/storage/failure.hpp"
#include "salvage/rescue.hpp"
#include "storage/staged_copy.hpp"

namespace pmtree::detail {

SalvageReport salvage(const std::filesystem::path& from, const std::filesystem::path& to,
                      const SalvageOptions& options) {
  return reporting_memory(from, [&] {
    SalvageReport report;
    Wreck wreck(from, options, report);
    if (report.schema.kind != "index") {
      fail(Errc::unsupported, from, "the store is of an unknown kind", "use a newer pmtree");
    }
    StagedCopy staged(to);
    rescue_index(wreck, staged.path(), options.environment, report);
    staged.publish();
    return report;
  });
}

}  // namespace pmtree::detail
