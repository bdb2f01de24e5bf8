#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pmtree::detail {

/// A persistent pointer: a pool's number in the upper 16 bits, an offset into its file in the lower 48. Zero is null.
using Ref = std::uint64_t;

inline constexpr std::size_t kMaxPools = 1024;

/// The bits that a Ref can have, since no pool exceeds 8 GiB. A stored one may keep a checksum in the others.
inline constexpr std::uint64_t kRefBits = (kMaxPools - 1) << 48 | ((std::uint64_t{1} << 33) - 1);

[[nodiscard]] constexpr Ref make_ref(std::uint64_t pool, std::uint64_t offset) noexcept { return pool << 48 | offset; }
[[nodiscard]] constexpr std::size_t pool_of(Ref ref) noexcept { return ref >> 48; }
[[nodiscard]] constexpr std::uint64_t offset_of(Ref ref) noexcept { return ref & ((std::uint64_t{1} << 48) - 1); }

/// Turns persistent pointers into addresses. It checks nothing.
class AddressMap {
 public:
  template <class T>
  [[nodiscard, gnu::always_inline]] T* at(Ref ref) const noexcept {
    return reinterpret_cast<T*>(bias_[pool_of(ref)] + ref);
  }

  /// For a pointer that is known to have `Tag` in its low bits, which then costs no instruction to remove.
  template <class T, Ref Tag>
  [[nodiscard, gnu::always_inline]] T* tagged_at(Ref ref) const noexcept {
    return reinterpret_cast<T*>(at<std::byte>(ref) - Tag);
  }

  void add(std::size_t pool, std::byte* base) noexcept {
    bias_[pool] = reinterpret_cast<std::uintptr_t>(base) - make_ref(pool, 0);
  }

 private:
  std::array<std::uintptr_t, kMaxPools> bias_{};  // Each base less its pool's bits, which saves masking them off.
};

}  // namespace pmtree::detail
