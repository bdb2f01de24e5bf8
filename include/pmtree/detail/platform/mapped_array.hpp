#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/platform/zeroed_pages.hpp"

namespace pmtree::detail {

/// An array that grows in place up to a capacity, of which only the part in use takes memory. Unlike `malloc`'s, all
/// of that goes back to the system when it is destroyed.
template <class T>
  requires std::is_trivially_copyable_v<T>
class MappedArray {
 public:
  MappedArray() = default;
  /// With `huge_pages`, all but its start asks for those. So a short array stays small.
  MappedArray(std::size_t capacity, bool huge_pages)
      : bytes_(whole_pages(capacity)), first_(map_zeroed<std::byte>(bytes_)) {
    if (first_ == nullptr) throw std::bad_alloc();
    if (huge_pages && bytes_ > kHugePageBytes) madvise(first_ + kHugePageBytes, bytes_ - kHugePageBytes, MADV_HUGEPAGE);
  }
  MappedArray(const MappedArray&) = delete;
  MappedArray& operator=(MappedArray&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(first_, other.first_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~MappedArray() { unmap_zeroed(first_, bytes_); }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] T& operator[](std::size_t at) const noexcept { return reinterpret_cast<T*>(first_)[at]; }

  /// Adds so many elements of zeros, and returns the first.
  T* extend(std::size_t count) noexcept {
    PMTREE_ASSERT((size_ + count) * sizeof(T) <= bytes_, "it stays within its capacity");
    return &(*this)[std::exchange(size_, size_ + count)];
  }
  void push_back(const T& element) noexcept { *extend(1) = element; }

  void shrink_to_fit() noexcept {
    const std::size_t kept = whole_pages(size_);
    if (kept < bytes_ && munmap(first_ + kept, bytes_ - kept) == 0) bytes_ = kept;
  }

 private:
  /// At least one, since a mapping cannot be empty.
  [[nodiscard]] static std::size_t whole_pages(std::size_t count) noexcept {
    return round_up(count * sizeof(T) + 1, static_cast<std::size_t>(getpagesize()));
  }

  std::size_t bytes_ = 0;
  std::byte* first_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace pmtree::detail
