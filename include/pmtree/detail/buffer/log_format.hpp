// The write log on the media: a file of equal segments, each a run of records from its start.
//
// The log holds the writes numbered from `drained + 1` up to the first number that no record has, less any batch that
// this cuts short. Nothing else is read, so a segment can be reused without being cleared.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/smo/tree_root.hpp"

namespace pmtree::detail {

inline constexpr std::string_view kLogFileName = "log";
inline constexpr std::size_t kLogSizeStep = std::size_t{64} << 10;  ///< A log's size is a multiple of this.
inline constexpr std::size_t kLogSegments = 64;
inline constexpr std::size_t kLeastRecordsInSegment = 4;  ///< Larger records are not logged.

[[nodiscard]] constexpr std::size_t log_segment_bytes(std::size_t file_bytes) noexcept {
  return file_bytes / kLogSegments / 8 * 8;
}

/// Follows the trees' part of the store's root. It lies in one line. `id` commits the log, and with it the words that
/// were stored before.
struct LogRoot {
  static constexpr std::uint64_t kEnds = bit(63);  ///< On `durable`: no later record counts.
  using Field = GuardedWord<kEnds | (bit(48) - 1)>;

  Field id;          ///< The generation that made the log, or 0 if there is no log.
  Field file_bytes;  ///< Stays when the log goes, which tells that from a root that was overwritten with zeros.
  Field drained;     ///< The tree holds, or a later record supersedes, every write up to this number.
  /// The records up to this number were durable with their values, so a log that ends sooner is damaged.
  Field durable;
  Field orphans;  ///< Records up to this number may belong to an index that has been dropped.
  /// The same as `durable`, as of the last sync. It is never flushed, so after a power loss it may be older. Its guard
  /// is made with the log's id for a place, and it counts only if that fits.
  Field synced;
};
inline constexpr Ref kLogRoot = Storage::kClientRoot + sizeof(TreeRoot);
static_assert(kLogRoot % kLineBytes == 0);
static_assert(sizeof(LogRoot) == 48 && sizeof(TreeRoot) + sizeof(LogRoot) <= Storage::kClientRootBytes);

/// Throws `corrupt` unless its guards hold. Format 1 has none.
void require_sound_log_root(const Storage& storage);

/// The Owner follows unless it is zero, then the key, the value, and padding to eight bytes. `checksum` commits it.
struct LogRecord {
  static constexpr std::uint8_t kErase = 1;
  static constexpr std::uint8_t kBatchGoesOn = 2;
  static constexpr std::uint8_t kHasOwner = 4;
  static constexpr std::uint8_t kByPointer = 8;  ///< The value is a ValuePointer.
  /// XORed into `checksum`, it turns a put into an erase. That takes no room, so it works in a full store.
  static constexpr std::uint64_t kRevoked = 0x64656b6f766572ff;

  std::uint64_t checksum;  ///< Of the rest, without the padding, seeded with `log_salt`.
  Sequence sequence;
  std::uint32_t value_bytes;
  std::uint16_t key_bytes;
  std::uint8_t flags;
  std::uint8_t lead;  ///< All up to `sequence - 2^lead` was durable when this was written, which exposes damage.

  [[nodiscard]] static constexpr std::size_t bytes_for(const Change& change) noexcept {
    return round_up(
        sizeof(LogRecord) + (change.owner != 0 ? sizeof(Owner) : 0) + change.key.size() + change.value.size(), 8);
  }
  /// Whether a log could hold this header, whatever its salt. Zeros are plausible, and text never is.
  [[nodiscard]] bool is_plausible() const noexcept {
    return sequence < bit(56) && flags <= (kErase | kBatchGoesOn | kHasOwner | kByPointer) && lead <= 64;
  }
  [[nodiscard]] std::size_t owner_bytes() const noexcept { return (flags & kHasOwner) != 0 ? sizeof(Owner) : 0; }
  [[nodiscard]] std::size_t unpadded_bytes() const noexcept {
    return sizeof(LogRecord) + owner_bytes() + key_bytes + value_bytes;
  }
  [[nodiscard]] Owner owner() const noexcept {
    return owner_bytes() != 0 ? *reinterpret_cast<const Owner*>(this + 1) : 0;
  }
  [[nodiscard]] std::string_view key() const noexcept {
    return {reinterpret_cast<const char*>(this + 1) + owner_bytes(), key_bytes};
  }
  [[nodiscard]] std::string_view value() const noexcept { return {key().data() + key_bytes, value_bytes}; }
  [[nodiscard]] std::uint64_t expected_checksum(std::uint64_t salt) const noexcept {
    return hash_bytes(&sequence, unpadded_bytes() - sizeof checksum, salt);
  }
};
static_assert(sizeof(LogRecord) == 24);

/// A write that lies in the log.
struct Logged {
  const LogRecord* record;
  bool erase;  ///< It was one, or has been revoked.

  [[nodiscard]] bool by_pointer() const noexcept { return !erase && (record->flags & LogRecord::kByPointer) != 0; }
  [[nodiscard]] Change change() const noexcept {
    return {record->key(), erase ? std::string_view() : record->value(), erase, record->owner(), by_pointer()};
  }
};

[[nodiscard]] constexpr std::uint64_t log_salt(std::uint64_t store_id, std::uint64_t log_id) noexcept {
  return mix(store_id + log_id);
}

/// The write that the record is, if its checksum holds. All of it can be read.
[[nodiscard]] inline std::optional<Logged> verified_write(const LogRecord& record, std::uint64_t salt) noexcept {
  if ((record.flags & LogRecord::kByPointer) != 0 && record.value_bytes != sizeof(ValuePointer)) return std::nullopt;
  const std::uint64_t difference = record.checksum ^ record.expected_checksum(salt);
  if (difference != 0 && difference != LogRecord::kRevoked) return std::nullopt;
  return Logged{&record, difference != 0 || (record.flags & LogRecord::kErase) != 0};
}

struct LogContents {
  std::vector<Logged> writes;  ///< Oldest first.
  bool has_pointers = false;   ///< Some record points to its value, be it among these or beyond them.
  bool damaged = false;        ///< The root or a later record shows that the first missing one had been durable.
};

/// Safe on any bytes. A put whose value may not have been durable counts only if `has_value` finds that whole.
[[nodiscard]] LogContents read_log(std::span<const std::byte> file, std::uint64_t salt, const LogRoot& root,
                                   FunctionRef<bool(const Change&)> has_value);

}  // namespace pmtree::detail
