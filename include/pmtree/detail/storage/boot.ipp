#include "pmtree/detail/storage/boot.hpp"

#include <array>
#include <cstdlib>
#include <string>

#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {
namespace {

/// A container may get a new boot id at each start, and only its operator knows whether the machine has restarted. The
/// variable names the one boot that is vouched for, so that leaving it set hides no later power loss.
constexpr const char* kSameBootVariable = "PMTREE_SAME_BOOT";

}  // namespace

std::uint64_t boot_hash(const Environment& environment) {
  if (!environment.boot_id.empty()) return hash_bytes(environment.boot_id.data(), environment.boot_id.size());
  std::array<std::byte, 64> text{};
  return hash_bytes(text.data(), File("/proc/sys/kernel/random/boot_id", File::Mode::read).read(0, text));
}

bool lost_power(const Superblock& super, const Environment& environment) {
  if ((super.state.load() & Superblock::kNeedsBoot) == 0) return false;
  const std::uint64_t recorded = super.boot.load();
  if (recorded == Superblock::kNoBoot) return true;
  const char* const vouched = secure_getenv(kSameBootVariable);
  return recorded != boot_hash(environment) && (vouched == nullptr || vouched != std::to_string(recorded));
}

void require_same_boot(const Superblock& super, const Environment& environment, const std::filesystem::path& store) {
  if (!lost_power(super, environment)) return;
  if (super.boot.load() == Superblock::kNoBoot) {
    fail_corrupt(store, "a sync failed while the store was open in a mode that does not survive the loss of a page");
  }
  fail(Errc::corrupt, store,
       "the store was open in a mode that does not survive power loss, and was not closed before a reboot",
       "restore a backup, or copy what is readable with `pmtree salvage`; use sync or deferred to avoid this. If only "
       "a container has restarted, and not the machine, open it with " +
           std::string(kSameBootVariable) + "=" + std::to_string(super.boot.load()) + " in the environment");
}

}  // namespace pmtree::detail
