#include "pmtree/detail/system/pmdk.hpp"

#include <libpmem.h>
#include <libpmemobj.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/system/pmdk_gate.hpp"

namespace pmtree::detail {
namespace {

constexpr const char* kLayout = "pmtree";
constexpr std::uint64_t kLanesOffset = 8192;  // Before this lie the header and state that each open rewrites.

/// A pool that is opened and closed within one call.
using BriefPool = std::unique_ptr<PMEMobjpool, decltype(&pmemobj_close)>;

/// Shutdown state needs a real device, and the setting for it is process-wide.
BriefPool create_in_pmdk(const char* name, bool dax) {
  int before = 0;
  int off = 0;
  const bool changed = !dax && pmemobj_ctl_get(nullptr, "sds.at_create", &before) == 0 &&
                       pmemobj_ctl_set(nullptr, "sds.at_create", &off) == 0;
  BriefPool pool(pmemobj_create(name, kLayout, 0, 0666), &pmemobj_close);
  const int error = errno;
  if (changed) pmemobj_ctl_set(nullptr, "sds.at_create", &before);
  errno = error;
  return pool;
}

[[noreturn]] void fail_to_open(const File& file) {
  if (errno == EEXIST) {
    fail(Errc::locked, file.path(), "a copy of this pool is open in this process",
         "close it, or make copies with backup()");
  }
  if (errno == EWOULDBLOCK)
    fail(Errc::locked, file.path(), "another program has the pool open", "close it there first");
  if (errno == EINVAL || errno == EIO) fail_corrupt(file.path(), std::string("libpmemobj says: ") + pmemobj_errormsg());
  fail_system(errno, file.path(), "open the pool");
}

}  // namespace

void PmdkCloser::operator()(pmemobjpool* pool) const noexcept {
  close_in_pmdk(pool, [pool] { pmemobj_close(pool); });
}

void format_pmdk_pool(const File& file, const std::stop_token& stop) {
  static constexpr std::string_view kAction = "format the pool";
  file.permit(FileOp::format, kAction);
  const std::uint64_t bytes = file.size();
  const bool dax = file.is_dax();
  call_pmdk(file, stop, [&](const char* name) {
    const BriefPool pool = create_in_pmdk(name, dax);
    if (!pool) fail_system(errno, file.path(), kAction);
    PMEMoid object = OID_NULL;
    if (pmemobj_alloc(pool.get(), &object, bytes - kArenaOffset, 1, nullptr, nullptr) != 0) {
      fail_system(errno, file.path(), kAction);
    }
    if (object.off > kArenaOffset || object.off + pmemobj_alloc_usable_size(object) < bytes - kTailBytes) {
      fail(Errc::unsupported, file.path(), "this libpmemobj lays out its heap in an unknown way",
           "use PMDK 1.12 to 2.1");
    }
  });
}

bool has_pmdk_signature(std::span<const std::byte> file) noexcept {
  return std::memcmp(file.data(), "PMEMOBJ", 8) == 0 && std::memcmp(&file[kPageBytes], kLayout, 7) == 0;
}

std::uint64_t pmdk_checksum(std::span<const std::byte> file) noexcept {
  return hash_bytes(&file[kLanesOffset], kArenaOffset - kLanesOffset);
}

PmdkHandle open_pmdk_pool(const File& file, const std::stop_token& stop) {
  const std::uint64_t bytes = file.size();
  PMEMobjpool* opened = nullptr;
  call_pmdk(file, stop, [&](const char* name) {
    BriefPool pool(pmemobj_open(name, kLayout), &pmemobj_close);
    if (!pool) fail_to_open(file);
    keep_from_children({reinterpret_cast<std::byte*>(pool.get()), bytes});  // A pool's handle is its mapping.
    opened = pool.release();
  });
  return PmdkHandle(opened);
}

bool platform_has_eadr() noexcept { return pmem_has_auto_flush() == 1; }

}  // namespace pmtree::detail
