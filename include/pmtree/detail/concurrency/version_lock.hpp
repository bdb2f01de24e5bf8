// An optimistic lock that lives in the store.
//
// The word holds a generation in its upper half and a count in its lower half; an odd count means locked. A writer
// moves the count on when it locks and again when it unlocks. A reader notes an even version, reads, and keeps what it
// read only if the version is still the same. It writes nothing.
//
// Each open of a store has a new generation, which voids every lock left behind without visiting any:
//  - An even version of an earlier generation is free.
//  - An odd one is abandoned. Its holder may have been cut short, so whoever meets it takes it over and makes the
//    node sound and durable before anybody reads it.
#pragma once

#include <cstdint>

#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/racy.hpp"

namespace pmtree::detail {

using Generation = std::uint32_t;

class Version {
 public:
  /// Like an integer it is left unset, or zeroed by `{}`. A path of them then costs no stores.
  Version() = default;
  constexpr explicit Version(std::uint64_t bits) noexcept : bits_(bits) {}

  [[nodiscard]] constexpr std::uint64_t bits() const noexcept { return bits_; }
  [[nodiscard]] constexpr Generation generation() const noexcept { return static_cast<Generation>(bits_ >> 32); }
  [[nodiscard]] constexpr bool locked() const noexcept { return (bits_ & 1) != 0; }
  [[nodiscard]] constexpr bool abandoned(Generation now) const noexcept { return locked() && generation() != now; }
  /// Whether any run up to this one could have left it. Generation 0 is that of a lock that a failed sync has
  /// abandoned.
  [[nodiscard]] constexpr bool is_possible(Generation now) const noexcept {
    return generation() == 0 ? locked() : generation() <= now;
  }

  /// The next count of this parity. It wraps within its own half.
  [[nodiscard]] constexpr Version as_locked(Generation now) const noexcept {
    return Version(std::uint64_t{now} << 32 | static_cast<std::uint32_t>(bits_) | 1);
  }
  [[nodiscard]] constexpr Version as_locked() const noexcept { return Version(bits_ | 1); }
  [[nodiscard]] constexpr Version as_unlocked() const noexcept {
    return Version(std::uint64_t{generation()} << 32 | static_cast<std::uint32_t>(bits_ + 1));
  }

  friend constexpr bool operator==(Version, Version) = default;

 private:
  std::uint64_t bits_;
};

class VersionLock {
 public:
  [[nodiscard]] Version peek() const noexcept { return Version(word_.load()); }

  /// True if everything read since `seen` was peeked is sound.
  [[nodiscard]] bool validate(Version seen) const noexcept {
    thread_fence<std::memory_order_acquire>();
    return peek() == seen;
  }

  /// Locks if the version is still `seen`, which must be free or abandoned.
  [[nodiscard]] bool try_lock(Version seen, Generation now) noexcept { return try_lock(seen, seen.as_locked(now)); }
  /// For a caller that has worked out `seen.as_locked`.
  [[nodiscard]] bool try_lock(Version seen, Version held) noexcept {
    PMTREE_ASSERT(!seen.locked() || seen.abandoned(held.generation()), "a lock that is held is not taken over");
    const bool locked = word_.compare_exchange(seen.bits(), held.bits());
    thread_fence<std::memory_order_release>();
    return locked;
  }

  void unlock() noexcept { unlock(peek()); }
  /// For a holder that remembers its version. Reading a line that has just been flushed waits for the media.
  void unlock(Version held) noexcept {
    PMTREE_ASSERT(held.locked() && peek() == held, "only its holder releases a lock");
    word_.store(held.as_unlocked().bits());
  }
  /// Leaves the lock as a crash of its holder would. No open has generation 0.
  void abandon(Version held) noexcept {
    PMTREE_ASSERT(held.locked() && peek() == held, "only its holder releases a lock");
    word_.store(held.as_locked(0).bits());
  }

  /// For a node that nobody can reach yet.
  void start_locked(Generation now) noexcept { word_.store(Version().as_locked(now).bits()); }

  /// Undoes `try_lock(seen)`, for a holder that changed nothing.
  void restore(Version seen) noexcept { word_.store(seen.bits()); }

 private:
  Word word_;
};

}  // namespace pmtree::detail
