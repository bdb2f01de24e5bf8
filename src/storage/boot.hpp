// How a store that does not survive power loss finds out that the machine has restarted under it.
#pragma once

#include <array>
#include <cstdint>

#include "storage/file.hpp"
#include "storage/format.hpp"

namespace pmtree::detail {

[[nodiscard]] inline std::uint64_t boot_hash(const Environment& environment) {
  if (!environment.boot_id.empty()) return hash_bytes(environment.boot_id.data(), environment.boot_id.size());
  std::array<std::byte, 64> text{};
  return hash_bytes(text.data(), File("/proc/sys/kernel/random/boot_id", File::Mode::read, nullptr).read(0, text));
}

[[nodiscard]] inline bool lost_power(const Superblock& super, const Environment& environment) {
  return (super.state.load() & Superblock::kNeedsBoot) != 0 && super.boot.load() != boot_hash(environment);
}

}  // namespace pmtree::detail
