#include "pmtree/detail/storage/blank_pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "pmtree/detail/storage/pool.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

constexpr int kMadviseCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1; older C libraries lack the name.

/// tmpfs gives huge pages only on request. Collapsing a range with a single page in it takes the huge page directly,
/// without first allocating and then copying 512 small ones.
void take_huge_pages(File& file, const Mapping& mapping, SharedLoop& clearing, const std::stop_token& stop) {
  std::atomic<bool> is_refused = false;
  clearing.lead((mapping.bytes().size() - kArenaOffset) / kHugePageBytes, [&](std::size_t page) {
    if (stop.stop_requested()) fail_system(ECANCELED, file.path(), "finish the pool");
    if (file.probe() != nullptr) file.probe()->reached(Moment::clearing);
    if (is_refused) return;
    const std::uint64_t offset = kArenaOffset + page * kHugePageBytes;
    const std::byte zero{};
    if (pwrite(file.descriptor(), &zero, 1, static_cast<off_t>(offset)) != 1 ||
        (madvise(&mapping.bytes()[offset], kHugePageBytes, kMadviseCollapse) != 0 && errno != EAGAIN)) {
      is_refused = true;
    }
  });
}

/// Returns the checksum of libpmemobj's metadata.
std::uint64_t allocate_and_format(File& file, const PoolPlan& plan, const Environment& environment,
                                  SharedLoop& clearing, const std::stop_token& stop) {
  const Mapping mapping(file, plan.file_bytes, Mapping::Mode::shared);
  environment.topology->prefer(mapping.bytes(), plan.numa_node);
  if (environment.huge_pages && file.on_tmpfs()) take_huge_pages(file, mapping, clearing, stop);
  file.allocate(0, plan.file_bytes);
  format_pmdk_pool(file, stop);
  return pmdk_checksum(mapping.bytes());
}

}  // namespace

BlankPool::BlankPool(PoolPlan plan, const Environment& environment, SharedLoop& clearing, const std::stop_token& stop)
    : plan_(std::move(plan)), file_(File::create(plan_.temporary, plan_.access)) {
  try {
    file_.resize(plan_.file_bytes);
    if (!plan_.emulates_pmem && may_have_holes(file_, file_.is_dax(), environment)) {
      const ByteRange metadata = Geometry(plan_.is_first ? 0 : 1, plan_.file_bytes).metadata();
      file_.allocate(metadata.begin, metadata.size());
    } else {
      library_checksum_ = allocate_and_format(file_, plan_, environment, clearing, stop);
    }
  } catch (...) {
    plan_.temporary.remove();
    throw;
  }
}

void BlankPool::write_header(std::uint64_t store_id, std::size_t number, const Schema& schema) {
  PoolHeader header = {};
  header.magic = PoolHeader::kMagic;
  header.format = kFormatVersion;
  header.number = static_cast<std::uint32_t>(number);
  header.store_id = store_id;
  header.file_bytes = plan_.file_bytes;
  header.library_checksum = library_checksum_;
  header.numa_node = plan_.numa_node;
  header.key_bytes = schema.key_bytes;
  header.value_bytes = schema.value_bytes;
  require_short_names(schema, folder().path());
  append_bytes(header.kind.data(), schema.kind);
  append_bytes(header.key_type.data(), schema.key_type);
  append_bytes(header.value_type.data(), schema.value_type);
  header.checksum = header.expected_checksum();
  file_.write(kArenaOffset, std::as_bytes(std::span(&header, 1)));
  if (plan_.is_first) {
    Superblock super = {};
    super.state.store(with_check_bits(0));
    super.pool_count.store(with_check_bits(1));
    file_.write(kRootOffset, std::as_bytes(std::span(&super, 1)));
  }
}

void BlankPool::publish(const Place& place) {
  file_.sync();
  file_.publish(plan_.temporary, place);
}

}  // namespace pmtree::detail
