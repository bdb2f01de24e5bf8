#include "pmtree/detail/storage/boot.hpp"

#include <array>
#include <cstdlib>
#include <map>
#include <string>

#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {
namespace {

/// A container may get a new boot id at each start, and only its operator knows whether the machine has restarted. The
/// variable names the one boot that is vouched for, so that leaving it set hides no later power loss.
constexpr const char* kSameBootVariable = "PMTREE_SAME_BOOT";

bool has_rebooted(const Superblock& super, const Environment& environment) {
  const std::uint64_t recorded = super.boot.load();
  const char* const vouched = secure_getenv(kSameBootVariable);
  return recorded != try_boot_hash(environment) && (vouched == nullptr || vouched != std::to_string(recorded));
}

}  // namespace

std::uint64_t boot_hash(const Environment& environment) {
  if (!environment.boot_id.empty()) return hash_bytes(environment.boot_id.data(), environment.boot_id.size());
  std::array<std::byte, 64> text{};
  return hash_bytes(text.data(), File("/proc/sys/kernel/random/boot_id", File::Mode::read).read(0, text));
}

std::optional<std::uint64_t> try_boot_hash(const Environment& environment) {
  try {
    return boot_hash(environment);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::uint64_t shutdowns_of(std::span<const PmemDevice> devices) {
  std::map<std::uint64_t, std::uint64_t> counts;  // Several folders may lie on one.
  for (const PmemDevice& device : devices) counts[device.id] = device.unsafe_shutdowns;
  std::uint64_t ids = 0;
  std::uint64_t total = 0;
  for (const auto& [id, count] : counts) {
    ids = mix(ids + id + 1);
    total += count;
  }
  return counts.empty() ? 0 : (ids | bit(63)) >> 32 << 32 | static_cast<std::uint32_t>(total);
}

Loss loss_of(const Superblock& super, std::uint64_t shutdowns, const Environment& environment) {
  const std::uint64_t state = super.state.load();
  if ((state & Superblock::kNeedsBoot) != 0) {
    if (super.boot.load() == Superblock::kNoBoot) return Loss::failed_sync;
    return has_rebooted(super, environment) ? Loss::reboot : Loss::none;
  }
  const std::uint64_t recorded = super.shutdowns.load();
  if ((state & Superblock::kClosed) != 0 || recorded == 0 || recorded == shutdowns) return Loss::none;
  if (are_same_devices(recorded, shutdowns)) return Loss::unsafe_shutdown;
  return has_rebooted(super, environment) ? Loss::unknown : Loss::none;
}

Loss loss_of(const Superblock& super, const File& pool, const Topology& topology) {
  if ((super.state.load() & (Superblock::kClosed | Superblock::kUpgraded)) != 0) return Loss::none;
  const std::optional<std::uint64_t> recorded = shutdowns_at_pmdk_open(pool);
  const std::optional<PmemDevice> device = recorded ? topology.pmem_under(pool) : std::nullopt;
  return device && device->unsafe_shutdowns != recorded ? Loss::unsafe_shutdown : Loss::none;
}

void require_no_loss(Loss loss, const Superblock& super, const std::filesystem::path& store) {
  const auto vouching = [&] {
    return "open it with " + std::string(kSameBootVariable) + "=" + std::to_string(super.boot.load()) +
           " in the environment";
  };
  switch (loss) {
    case Loss::none:
      return;
    case Loss::failed_sync:
      fail_corrupt(store, "a sync failed while the store was open in a mode that does not survive the loss of a page");
    case Loss::reboot:
      fail(Errc::corrupt, store,
           "the store was open in a mode that does not survive power loss, and was not closed before a reboot",
           "restore a backup, or copy what is readable with `pmtree salvage`; use sync or deferred to avoid this. If "
           "only a container has restarted, and not the machine, " +
               vouching());
    case Loss::unsafe_shutdown:
      fail_corrupt(store, "the store's persistent memory had an unsafe shutdown before the store was closed");
    case Loss::unknown:
      fail(Errc::corrupt, store,
           "the store was not closed, and is not on the persistent memory that it was open on, so an unsafe shutdown "
           "of that cannot be ruled out",
           "open and close it where it was, with the same numa_dirs, and then move it. If there was none, " +
               vouching());
  }
}

}  // namespace pmtree::detail
