#include "storage/pmdk.hpp"

#include <libpmem.h>
#include <libpmemobj.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <string>

#include "pmtree/detail/storage/failure.hpp"
#include "storage/format.hpp"

namespace pmtree::detail {
namespace {

constexpr const char* kLayout = "pmtree";
constexpr std::uint64_t kLanesOffset = 8192;  // Before this lie the header and state that each open rewrites.

/// Shutdown state needs a real device, and the setting for it is process-wide.
PMEMobjpool* create_pool(const File& file, bool dax) {
  static std::mutex setting;
  const std::lock_guard guard(setting);
  int before = 0;
  int off = 0;
  const bool changed = !dax && pmemobj_ctl_get(nullptr, "sds.at_create", &before) == 0 &&
                       pmemobj_ctl_set(nullptr, "sds.at_create", &off) == 0;
  PMEMobjpool* const pool = pmemobj_create(file.path().c_str(), kLayout, 0, 0666);
  const int error = errno;
  if (changed) pmemobj_ctl_set(nullptr, "sds.at_create", &before);
  errno = error;
  return pool;
}

}  // namespace

void PmdkCloser::operator()(pmemobjpool* pool) const noexcept { pmemobj_close(pool); }

void format_pmdk_pool(const File& file, bool dax) {
  constexpr std::string_view kAction = "format the pool";
  file.permit(FileOp::format, kAction);
  const std::uint64_t bytes = file.size();
  const PmdkHandle pool(create_pool(file, dax));
  if (!pool) fail_system(errno, file.path(), kAction);
  PMEMoid object = OID_NULL;
  if (pmemobj_alloc(pool.get(), &object, bytes - kArenaOffset, 1, nullptr, nullptr) != 0) {
    fail_system(errno, file.path(), kAction);
  }
  if (object.off > kArenaOffset || object.off + pmemobj_alloc_usable_size(object) < bytes - kTailBytes) {
    fail(Errc::unsupported, file.path(), "this libpmemobj lays out its heap in an unknown way", "use PMDK 1.12 to 2.1");
  }
}

bool has_pmdk_signature(std::span<const std::byte> file) noexcept {
  return std::memcmp(file.data(), "PMEMOBJ", 8) == 0 && std::memcmp(&file[kPageBytes], kLayout, 7) == 0;
}

std::uint64_t pmdk_checksum(std::span<const std::byte> file) noexcept {
  return hash_bytes(&file[kLanesOffset], kArenaOffset - kLanesOffset);
}

PmdkHandle open_pmdk_pool(const File& file) {
  PmdkHandle pool(pmemobj_open(file.path().c_str(), kLayout));
  if (pool) return pool;
  if (errno == EEXIST) {
    fail(Errc::locked, file.path(), "a copy of this pool is open in this process",
         "close it, or make copies with backup()");
  }
  if (errno == EINVAL || errno == EIO) fail_corrupt(file.path(), std::string("libpmemobj says: ") + pmemobj_errormsg());
  fail_system(errno, file.path(), "open the pool");
}

bool platform_has_eadr() noexcept { return pmem_has_auto_flush() == 1; }

}  // namespace pmtree::detail
