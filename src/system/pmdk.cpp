#include "pmtree/detail/system/pmdk.hpp"

#include <libpmem.h>
#include <libpmemobj.h>

#include <cerrno>
#include <cstring>
#include <memory>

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

/// Without its shutdown state, for which the superblock has its own. That setting is process-wide.
BriefPool create_in_pmdk(const char* name) {
  int before = 0;
  int off = 0;
  const bool changed =
      pmemobj_ctl_get(nullptr, "sds.at_create", &before) == 0 && pmemobj_ctl_set(nullptr, "sds.at_create", &off) == 0;
  BriefPool pool(pmemobj_create(name, kLayout, 0, 0666), &pmemobj_close);
  const int error = errno;
  if (changed) pmemobj_ctl_set(nullptr, "sds.at_create", &before);
  errno = error;
  return pool;
}

}  // namespace

void format_pmdk_pool(const File& file, const std::stop_token& stop) {
  static constexpr std::string_view kAction = "format the pool";
  file.permit(FileOp::format, kAction);
  const std::uint64_t bytes = file.size();
  call_pmdk(file, stop, [&](const char* name) {
    const BriefPool pool = create_in_pmdk(name);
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

std::optional<std::uint64_t> shutdowns_at_pmdk_open(const File& file) {
  constexpr std::uint64_t kOffset = 4024;  // In the pool's header, which PMDK 1.12 to 2.1 share.
  struct ShutdownState {
    std::uint64_t count;
    std::uint64_t device;
    std::uint8_t is_open;
  } state = {};
  file.read(kOffset, std::as_writable_bytes(std::span(&state, 1)));
  return state.is_open != 0 ? std::optional(state.count) : std::nullopt;
}

bool platform_has_eadr() noexcept { return pmem_has_auto_flush() == 1; }

}  // namespace pmtree::detail
