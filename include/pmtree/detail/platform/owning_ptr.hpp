#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

namespace pmtree::detail {

/// Keeps what a `std::unique_ptr` hands over. It is for members in the headers that hosts compile: each type of
/// `unique_ptr` instantiates a tuple, which costs every source file over 10 ms.
template <class T>
class OwningPtr {
 public:
  using Element = std::remove_extent_t<T>;

  OwningPtr() = default;
  explicit OwningPtr(Element* owned) noexcept : owned_(owned) {}
  OwningPtr(std::unique_ptr<T>&& owned) noexcept : owned_(owned.release()) {}
  OwningPtr(OwningPtr&& other) noexcept : owned_(other.release()) {}
  OwningPtr& operator=(OwningPtr other) noexcept {
    const OwningPtr old(release());
    owned_ = other.release();
    return *this;
  }
  ~OwningPtr() {
    if (owned_ != nullptr) std::default_delete<T>()(owned_);
  }

  [[nodiscard]] Element* release() noexcept {
    Element* const owned = owned_;
    owned_ = nullptr;
    return owned;
  }
  [[nodiscard]] Element* get() const noexcept { return owned_; }
  [[nodiscard]] Element& operator*() const noexcept { return *owned_; }
  [[nodiscard]] Element* operator->() const noexcept { return owned_; }
  [[nodiscard]] Element& operator[](std::size_t at) const noexcept { return owned_[at]; }
  [[nodiscard]] bool operator==(std::nullptr_t) const noexcept { return owned_ == nullptr; }

 private:
  Element* owned_ = nullptr;
};

}  // namespace pmtree::detail
