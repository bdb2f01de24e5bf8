#include "pmtree/detail/salvage/salvage.hpp"

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/salvage/log_reader.hpp"
#include "pmtree/detail/salvage/rescue.hpp"
#include "pmtree/detail/storage/staged_copy.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/salvage.hpp"

namespace pmtree::detail {
namespace {

void copy_indexes(DamagedStore& source, const std::filesystem::path& dir, const Environment& environment,
                  SalvageReport& report) {
  const std::map<std::string, FoundIndex> indexes = survey(source);
  std::vector<std::byte> log;
  std::map<Ref, std::vector<Change>> logged;
  for (const Change& change : read_pending_writes(source, log, report)) logged[root_of(change.owner)].push_back(change);

  const auto unnamed = indexes.find("");
  StoreEngine copy(dir, unnamed != indexes.end() ? unnamed->second.info.schema : Schema::none(), StagedCopy::options(),
                   environment);
  for (const auto& [name, found] : indexes) {
    const std::shared_ptr<Table> table = copy.table(name, found.info.schema);
    if (found.info.schema.is_index()) {
      rescue_index(source, found, logged[found.info.root], *table, report);
    } else {
      rescue_rtree(source, found, logged[found.info.root], *table, report);
    }
    report.records += table->size();
    report.indexes.emplace(name, found.info.schema);
  }
  copy.close();
}

}  // namespace

SalvageReport salvage(const std::filesystem::path& from, const std::filesystem::path& to,
                      const SalvageOptions& options) {
  return reporting_memory(from, [&] {
    SalvageReport report;
    DamagedStore source(from, options, report);
    StagedCopy staged(to, source.folder(), source.file_access(), options.environment.probe);
    copy_indexes(source, staged.path(), options.environment, report);
    if (source.lost_power()) report.doubtful_records = report.records;
    staged.publish();
    return report;
  });
}

}  // namespace pmtree::detail

namespace pmtree {

SalvageReport salvage(const std::filesystem::path& from, const std::filesystem::path& to,
                      const std::vector<std::filesystem::path>& numa_dirs) {
  return detail::reporting_memory(from, [&] {
    detail::SalvageReport found = detail::salvage(from, to, detail::SalvageOptions{numa_dirs});
    SalvageReport report = {found.records, found.doubtful_records, {}};
    for (detail::SalvageReport::Problem& problem : found.problems) report.problems.push_back(std::move(problem.text));
    return report;
  });
}

}  // namespace pmtree
