#pragma once

#include <cstdint>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/storage/ref.hpp"

namespace pmtree::detail {

/// What a checksum says of the bytes that it covers. Format 1 has none, and only some modes write them.
enum class Checksum : std::uint8_t {
  absent,
  right,
  wrong,
  torn,  ///< It fails, in a node that was being written at a crash. That tells nothing.
};

/// A hash of a word's value, and of the place where it is stored.
[[nodiscard]] constexpr std::uint64_t word_hash(Ref place, std::uint64_t value) noexcept {
  return mix(value ^ mix(place));
}

/// Puts a hash into the bits that `payload` leaves free. The lowest of those is set, so that zeros mean no hash.
[[nodiscard]] constexpr std::uint64_t in_spare_bits(std::uint64_t payload, std::uint64_t hash) noexcept {
  return (hash | (payload + 1)) & ~payload;
}

/// A word that changes apart from those around it, and so carries its own checksum, the *guard*, in its spare bits.
template <std::uint64_t Payload>
struct GuardedWord {
  [[nodiscard]] static constexpr std::uint64_t encode(Ref place, std::uint64_t value) noexcept {
    return value | in_spare_bits(Payload, word_hash(place, value));
  }

  [[nodiscard]] std::uint64_t load() const noexcept { return raw.load() & Payload; }
  void store(Ref place, std::uint64_t value) noexcept { raw.store(encode(place, value)); }

  [[nodiscard]] Checksum guard(Ref place) const noexcept {
    const std::uint64_t bits = raw.load();
    if ((bits & ~Payload) == 0) return Checksum::absent;
    return bits == encode(place, bits & Payload) ? Checksum::right : Checksum::wrong;
  }

  Word raw;
};

}  // namespace pmtree::detail
