// Access to memory that another thread may be writing.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "pmtree/detail/platform/cpu.hpp"

// Marks a function whose reads may race, or stray past a block, because its caller validates a version before it
// trusts the result. A sanitized build must not inline such a function into instrumented code.
#if PMTREE_TSAN || PMTREE_ASAN
#define PMTREE_RACY __attribute__((no_sanitize("thread", "address"), noinline))
#define PMTREE_RACY_INLINE PMTREE_RACY inline
#else
#define PMTREE_RACY
#define PMTREE_RACY_INLINE [[gnu::always_inline]] inline
#endif

namespace pmtree::detail {

/// Eight bytes of a store that change atomically, for readers and across a crash. A plain read does not compile.
class Word {
 public:
  [[nodiscard]] std::uint64_t load() const noexcept { return cell().load(std::memory_order_acquire); }
  void store(std::uint64_t value) noexcept { cell().store(value, std::memory_order_release); }
  [[nodiscard]] bool compare_exchange(std::uint64_t expected, std::uint64_t desired) noexcept {
    return cell().compare_exchange_strong(expected, desired, std::memory_order_acq_rel);
  }
  void add(std::uint64_t amount) noexcept { cell().fetch_add(amount, std::memory_order_acq_rel); }
  void set_bits(std::uint64_t bits) noexcept { cell().fetch_or(bits, std::memory_order_acq_rel); }
  void clear_bits(std::uint64_t bits) noexcept { cell().fetch_and(~bits, std::memory_order_acq_rel); }

 private:
  [[nodiscard]] std::atomic_ref<std::uint64_t> cell() const noexcept {
    return std::atomic_ref<std::uint64_t>(const_cast<std::uint64_t&>(bits_));
  }

  std::uint64_t bits_;
};

/// Hides what is known of a size, or GCC would copy or fill with a `rep` instruction, which is slow to start on Intel.
[[nodiscard, gnu::always_inline]] inline std::size_t unbounded(std::size_t bytes) noexcept {
  asm("" : "+r"(bytes));
  return bytes;
}

PMTREE_RACY inline void racy_copy(void* to, const void* from, std::size_t bytes) noexcept {
#if PMTREE_TSAN || PMTREE_ASAN
  // Sanitizers intercept memcpy whoever calls it; volatile keeps these loops from becoming one.
  using Eight [[gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const volatile char*>(from);
  std::size_t at = 0;
  for (; at + 8 <= bytes; at += 8) {
    const std::uint64_t eight = *reinterpret_cast<const volatile Eight*>(source + at);
    *reinterpret_cast<Eight*>(target + at) = eight;
  }
  for (; at < bytes; ++at) target[at] = source[at];
#else
  std::memcpy(to, from, __builtin_constant_p(bytes) != 0 ? bytes : unbounded(bytes));
#endif
}

template <class T>
[[nodiscard]] inline T racy_load(const void* from) noexcept {
  T value;
  racy_copy(&value, from, sizeof value);
  return value;
}

[[nodiscard]] PMTREE_RACY inline bool racy_equal(std::string_view shared, std::string_view own) noexcept {
#if PMTREE_TSAN || PMTREE_ASAN
  if (shared.size() != own.size()) return false;
  const volatile char* const bytes = shared.data();
  for (std::size_t at = 0; at < own.size(); ++at) {
    if (bytes[at] != own[at]) return false;
  }
  return true;
#else
  return shared == own;
#endif
}

/// As `starts_with`, without a call. It may read up to eight bytes past the end of `start`, and ignores them.
[[nodiscard, gnu::always_inline]] inline bool has_start(std::string_view own, std::string_view start) noexcept {
  if (own.size() < 8 || own.size() < start.size()) return own.starts_with(start);
  const auto difference = [&](std::size_t at) {
    return racy_load<std::uint64_t>(own.data() + at) ^ racy_load<std::uint64_t>(start.data() + at);
  };
  if (start.size() < 8) return (difference(0) & ((std::uint64_t{1} << 8 * start.size()) - 1)) == 0;
  std::uint64_t any = difference(start.size() - 8);
  for (std::size_t at = 0; at + 8 < start.size(); at += 8) any |= difference(at);
  return any == 0;
}

}  // namespace pmtree::detail
