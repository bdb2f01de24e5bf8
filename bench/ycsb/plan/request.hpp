#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ycsb {

inline constexpr std::size_t kMaxKeyBytes = 65'535;
inline constexpr std::uint32_t kMaxScanLength = 1'000'000'000;
inline constexpr std::size_t kMaxThreads = 1024;

enum class KeyType { integer, string };

enum class Kind : std::uint8_t { read, update, insert, scan, read_modify_write };
inline constexpr std::size_t kKinds = 5;

/// As YCSB's properties spell them.
inline constexpr std::array<std::string_view, kKinds> kKindNames = {"read", "update", "insert", "scan",
                                                                    "readmodifywrite"};

/// One operation as a generator or a trace states it.
struct Request {
  Kind kind = Kind::read;
  std::uint64_t number = 0;    ///< An integer key, or 0.
  std::string_view text = {};  ///< A string key, which is never empty, or empty.
  std::uint32_t scan_length = 0;
};

}  // namespace ycsb
