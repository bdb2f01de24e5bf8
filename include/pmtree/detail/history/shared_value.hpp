#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {

class SlabHeap;

/// What a key holds, kept in DRAM: a value's bytes, or that there is none. Copies share a value of more than a word,
/// unless it lies in a SlabHeap, which they might outlive.
class SharedValue {
 public:
  /// Absent.
  SharedValue() = default;
  explicit SharedValue(std::string_view bytes);
  /// A short value goes into the heap.
  SharedValue(std::string_view bytes, SlabHeap& heap);
  /// There was a value, and no room to keep it.
  [[nodiscard]] static SharedValue lost() noexcept { return SharedValue(Kind::lost); }
  /// As the last constructor, if it needs no memory or `make_room(bytes)` agrees. Otherwise it is lost.
  template <class F>
  [[nodiscard]] static SharedValue if_room(std::string_view value, SlabHeap& heap, const F& make_room) {
    const std::size_t bytes = heap_bytes_for(value.size());
    return bytes == 0 || make_room(bytes) ? SharedValue(value, heap) : lost();
  }

  SharedValue(const SharedValue& other) : word_(other.word_), size_(other.size_), kind_(other.kind_) {
    if (kind_ == Kind::shared) block()->owners.fetch_add(1, std::memory_order_relaxed);
    if (kind_ == Kind::in_slab) share(other.bytes());
  }
  SharedValue(SharedValue&& other) noexcept
      : word_(other.word_), size_(other.size_), kind_(std::exchange(other.kind_, Kind::absent)) {}
  SharedValue& operator=(SharedValue other) noexcept {
    std::swap(word_, other.word_);
    std::swap(size_, other.size_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~SharedValue() {
    if (kind_ >= Kind::in_slab) let_go();
  }

  [[nodiscard]] bool is_present() const noexcept { return kind_ != Kind::absent; }
  [[nodiscard]] bool is_lost() const noexcept { return kind_ == Kind::lost; }
  /// A short value lies in the object itself, so this does not survive a move.
  [[nodiscard]] std::string_view bytes() const noexcept {
    if (kind_ != Kind::shared)
      return {kind_ == Kind::in_slab ? static_cast<const char*>(address()) : word_.data(), size_};
    return {reinterpret_cast<const char*>(block() + 1), block()->size};
  }

  /// A value of at most eight bytes, padded with zeros.
  [[nodiscard]] std::uint64_t word() const noexcept { return std::bit_cast<std::uint64_t>(word_); }
  /// It was absent.
  void set_word(std::uint64_t word) noexcept {
    word_ = std::bit_cast<decltype(word_)>(word);
    size_ = sizeof word;
    kind_ = Kind::own;
  }
  void prefetch_start() const noexcept {
    if (kind_ >= Kind::in_slab) prefetch(address(), 3 * kLineBytes);
  }

  /// If it lies in a SlabHeap, it becomes absent, and the caller must free the result. Otherwise that is empty.
  [[nodiscard]] std::span<std::byte> release_slab_block() noexcept {
    if (kind_ != Kind::in_slab) return {};
    kind_ = Kind::absent;
    return {static_cast<std::byte*>(address()), size_};
  }

  /// The DRAM that a value of this size takes outside the object, if that was given a heap.
  [[nodiscard]] static std::size_t heap_bytes_for(std::size_t size) noexcept;
  [[nodiscard]] std::size_t heap_bytes() const noexcept {
    return kind_ >= Kind::in_slab ? heap_bytes_for(bytes().size()) : 0;
  }

 private:
  enum class Kind : std::uint8_t { absent, lost, own, in_slab, shared };
  struct Block {
    std::atomic<std::uint32_t> owners;
    std::uint32_t size;
  };

  explicit SharedValue(Kind kind) noexcept : kind_(kind) {}
  [[nodiscard]] void* address() const noexcept { return std::bit_cast<void*>(word_); }
  [[nodiscard]] Block* block() const noexcept { return static_cast<Block*>(address()); }
  void share(std::string_view bytes);
  void let_go() noexcept;

  std::array<char, 8> word_ = {};  // The value, or its block's address. Unaligned, so that the object packs tightly.
  std::uint8_t size_ = 0;
  Kind kind_ = Kind::absent;
};

}  // namespace pmtree::detail
