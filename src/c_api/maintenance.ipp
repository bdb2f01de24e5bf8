// What concerns a whole store. An Index and a Store have these members in common.
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "handles.ipp"
#include "options.ipp"
#include "pmtree.h"
#include "pmtree/salvage.hpp"

namespace {

pmtree_stats convert(const pmtree::Stats& now) {
  pmtree_stats stats = {.struct_size = sizeof stats,
                        .file_bytes = now.file_bytes,
                        .used_bytes = now.used_bytes,
                        .entries = now.entries,
                        .nodes = now.nodes,
                        .fill = now.fill,
                        .splits = now.splits,
                        .merges = now.merges,
                        .updater_lag = now.updater_lag,
                        .sibling_hops = now.sibling_hops,
                        .buffer_bytes = now.buffer_bytes,
                        .log_bytes = now.log_bytes,
                        .pools = now.pools,
                        .numa_nodes = std::min(now.numa_used_bytes.size(), std::size(stats.numa_used_bytes)),
                        .numa_used_bytes = {},
                        .snapshots = now.snapshots,
                        .history_bytes = now.history_bytes};
  std::copy_n(now.numa_used_bytes.begin(), stats.numa_nodes, stats.numa_used_bytes);
  return stats;
}

void report_all(const std::vector<std::string>& problems, pmtree_problem_visitor report, void* context) {
  if (report == nullptr) return;
  for (const std::string& problem : problems) report(context, problem.c_str());
}

pmtree_status verdict(const pmtree::CheckReport& found, pmtree_problem_visitor report, void* context) {
  if (found.ok()) return PMTREE_OK;
  report_all(found.problems, report, context);
  return fail(PMTREE_ERROR_CORRUPT, found.problems.front());
}

}  // namespace

pmtree_status pmtree_size(const pmtree_index* index, uint64_t* size) {
  return guarded([&] { *required(size, "size") = live(index).size(); });
}

pmtree_status pmtree_get_durability(const pmtree_index* index, pmtree_durability* durability) {
  return guarded(
      [&] { *required(durability, "durability") = static_cast<pmtree_durability>(live(index).durability()); });
}

pmtree_status pmtree_store_get_durability(const pmtree_store* store, pmtree_durability* durability) {
  return guarded(
      [&] { *required(durability, "durability") = static_cast<pmtree_durability>(store_of(store).durability()); });
}

pmtree_status pmtree_sync(pmtree_index* index) {
  return guarded([&] { live(index).sync(); });
}

pmtree_status pmtree_store_sync(pmtree_store* store) {
  return guarded([&] { store_of(store).sync(); });
}

pmtree_status pmtree_backup(const pmtree_index* index, const char* new_dir) {
  return guarded([&] { live(index).backup(required(new_dir, "new_dir")); });
}

pmtree_status pmtree_store_backup(const pmtree_store* store, const char* new_dir) {
  return guarded([&] { store_of(store).backup(required(new_dir, "new_dir")); });
}

pmtree_status pmtree_get_stats(const pmtree_index* index, pmtree_stats* stats) {
  return guarded([&] { fill_struct(stats, "stats", [&] { return convert(live(index).stats()); }); });
}

pmtree_status pmtree_store_get_stats(const pmtree_store* store, pmtree_stats* stats) {
  return guarded([&] { fill_struct(stats, "stats", [&] { return convert(store_of(store).stats()); }); });
}

pmtree_status pmtree_check(const pmtree_index* index, pmtree_problem_visitor report, void* context) {
  return guarded([&] { return verdict(live(index).check(), report, context); });
}

pmtree_status pmtree_store_check(const pmtree_store* store, pmtree_problem_visitor report, void* context,
                                 uint64_t* leaked_bytes) {
  return guarded([&] {
    if (leaked_bytes != nullptr) *leaked_bytes = 0;
    const pmtree::CheckReport found = store_of(store).check();
    if (leaked_bytes != nullptr) *leaked_bytes = found.leaked_bytes;
    return verdict(found, report, context);
  });
}

pmtree_status pmtree_store_compact(pmtree_store* store) {
  return guarded([&] { store_of(store).compact(); });
}

pmtree_status pmtree_salvage(const char* from, const char* to, const pmtree_options* options,
                             pmtree_problem_visitor report, void* context, pmtree_salvage_counts* counts) {
  return guarded([&] {
    fill_struct(counts, "counts", [&] {
      const pmtree::SalvageReport found =
          pmtree::salvage(required(from, "from"), required(to, "to"), options_of(options).numa_dirs);
      report_all(found.problems, report, context);
      return pmtree_salvage_counts{.struct_size = sizeof(pmtree_salvage_counts),
                                   .records = found.records,
                                   .doubtful_records = found.doubtful_records,
                                   .problems = found.problems.size()};
    });
  });
}
