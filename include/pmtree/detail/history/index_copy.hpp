// All of one index as it was at one time, in DRAM: a sorted array for scans, and a hash table for lookups.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/history/copies.hpp"
#include "pmtree/detail/history/shared_value.hpp"
#include "pmtree/detail/platform/mapped_array.hpp"

namespace pmtree::detail {

/// One thread adds the records and finishes it. After that it never changes.
template <NodeLayout Layout>
class IndexCopy final : public AnyIndexCopy {
 public:
  using Key = typename Layout::Key;
  using Record = typename Layout::Record;

  /// `seed` is for the hashes, so that nobody can choose keys that collide.
  IndexCopy(Time time, std::uint64_t most_bytes, std::uint64_t seed, bool huge_pages);

  /// The keys ascend. Returns false, having added nothing, if the finished copy would outgrow its limit.
  [[nodiscard]] bool add(const Record& record) {
    if constexpr (Layout::kFixedSize) {
      if (!take(kBytesPerRecord)) return false;
      entries_.push_back(record);
      return true;
    } else {
      return add_packed(record);
    }
  }
  void finish();

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

  /// A word key's value, or a packed one's position.
  [[nodiscard, gnu::always_inline]] std::optional<std::uint64_t> find(Key key) const noexcept {
    const std::uint64_t hash = hash_of(key);
    for (std::size_t at = home_of(hash); is_taken(slots_[at]); at = slot_after(at)) {
      if constexpr (Layout::kFixedSize) {
        if (slots_[at].key == (key ^ absent_key_)) return slots_[at].value;
      } else {
        const std::uint32_t position = (slots_[at] ^ tag_of(hash)) - 1;
        if (position < size() && key_at(position) == key) return position;
      }
    }
    return std::nullopt;
  }
  /// How many keys are less, or with `or_equal` not greater.
  [[nodiscard]] std::size_t rank(Key key, bool or_equal) const noexcept;

  [[nodiscard]] Key key_at(std::size_t position) const noexcept {
    const Entry entry = entries_[position];
    if constexpr (Layout::kFixedSize) {
      return entry.key;
    } else {
      return {&text_[entry.start], entry.key_bytes};
    }
  }
  /// A large value is left out.
  [[nodiscard]] Record record_at(std::size_t position) const noexcept {
    if constexpr (Layout::kFixedSize) {
      return entries_[position];
    } else {
      const Key key = key_at(position);
      const std::size_t value_bytes = entries_[position].value_bytes;
      return {key, {key.data() + key.size(), value_bytes != kLarge ? value_bytes : 0}};
    }
  }
  /// Null unless the value is large.
  [[nodiscard]] const SharedValue* large_value_at(std::size_t position) const noexcept {
    if constexpr (Layout::kFixedSize) {
      return nullptr;
    } else {
      const Entry entry = entries_[position];
      if (entry.value_bytes != kLarge) return nullptr;
      std::uint32_t number = 0;
      std::memcpy(&number, &text_[entry.start + entry.key_bytes], sizeof number);
      return &large_values_[number];
    }
  }
  /// The bytes in which the packed records from `first` up to `end` lie.
  [[nodiscard]] std::string_view text_of(std::size_t first, std::size_t end) const noexcept
    requires(!Layout::kFixedSize)
  {
    const auto start_of = [&](std::size_t at) -> std::size_t {
      return at != size() ? entries_[at].start : text_.size();
    };
    return {&text_[start_of(first)], start_of(end) - start_of(first)};
  }

 private:
  /// In `text_` the key is followed by its value, or by a large one's number.
  struct PackedEntry {
    std::uint32_t start;
    std::uint16_t key_bytes;
    std::uint8_t value_bytes;
  };
  using Entry = std::conditional_t<Layout::kFixedSize, Record, PackedEntry>;
  /// Zeros if it is free. For words it is a whole record, so that a lookup has one cache miss, with `absent_key_` XORed
  /// into the key. Otherwise it is one more than a position, and in the bits that are left a *tag* from the key's hash.
  using Slot = std::conditional_t<Layout::kFixedSize, Record, std::uint32_t>;

  static constexpr std::size_t kLarge = UINT8_MAX;
  static constexpr std::size_t kSlotsPerRecord = 2;
  static constexpr std::size_t kBytesPerRecord = sizeof(Entry) + kSlotsPerRecord * sizeof(Slot);

  [[nodiscard]] bool take(std::uint64_t bytes) noexcept {
    if (bytes > most_bytes_ - bytes_) return false;
    bytes_ += bytes;
    return true;
  }
  [[nodiscard]] bool add_packed(const Record& record);

  [[nodiscard, gnu::always_inline]] std::uint64_t hash_of(Key key) const noexcept {
    if constexpr (Layout::kFixedSize) {
      return mix(key ^ seed_);
    } else {
      return hash_bytes(key.data(), key.size(), seed_);
    }
  }
  [[nodiscard]] static bool is_taken(const Slot& slot) noexcept {
    if constexpr (Layout::kFixedSize) {
      return slot.key != 0;
    } else {
      return slot != 0;
    }
  }
  [[nodiscard]] std::size_t home_of(std::uint64_t hash) const noexcept { return (hash >> 32) * slots_.size() >> 32; }
  [[nodiscard]] std::size_t slot_after(std::size_t at) const noexcept { return at + 1 != slots_.size() ? at + 1 : 0; }
  [[nodiscard]] std::uint32_t tag_of(std::uint64_t hash) const noexcept {
    return static_cast<std::uint32_t>(hash) & tag_mask_;
  }

  const std::uint64_t most_bytes_;
  const std::uint64_t seed_;
  const bool huge_pages_;
  std::uint32_t tag_mask_ = 0;
  std::uint64_t absent_key_ = 0;
  MappedArray<Slot> slots_;
  MappedArray<Entry> entries_;
  MappedArray<char> text_;
  std::vector<SharedValue> large_values_;
};

}  // namespace pmtree::detail
