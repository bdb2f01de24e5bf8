#pragma once

// Every value carries one 64-bit word that says whose it is and how new: a 56-bit tag derived from the key, above an
// 8-bit version that each write to the key advances. A version is never 0, so the word 0 can stand for "absent".

#include <cstdint>
#include <cstring>
#include <string_view>

namespace ycsb {

inline constexpr std::uint64_t kVersionMask = 0xff;
inline constexpr std::uint64_t kTagMask = ~kVersionMask;

inline std::uint64_t load_word(const void* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

inline std::uint64_t tag_of(std::uint64_t key) { return (~key * 0x9e3779b97f4a7c15) & kTagMask; }

/// Looks at the length and the last eight bytes only: a scan pays this for every record.
inline std::uint64_t tag_of(std::string_view key) {
  std::uint64_t tail = 0;
  if (key.size() >= sizeof tail) [[likely]] {
    tail = load_word(key.data() + key.size() - sizeof tail);
  } else {
    for (const char c : key) tail = tail << 8 | static_cast<unsigned char>(c);
  }
  return tag_of(tail + key.size());
}

inline std::uint8_t next_version(std::uint8_t version) {
  return version == kVersionMask ? 1 : static_cast<std::uint8_t>(version + 1);
}

}  // namespace ycsb
