#pragma once

#include <utility>

namespace pmtree::detail {

/// Links its elements by their own `previous` and `next`, so it needs no memory. `T` may be incomplete where the list
/// is declared.
template <class T>
struct IntrusiveList {
  void push(T& element) noexcept {
    element.previous = nullptr;
    element.next = std::exchange(head, &element);
    if (element.next != nullptr) element.next->previous = &element;
  }
  void remove(T& element) noexcept {
    (element.previous != nullptr ? element.previous->next : head) = element.next;
    if (element.next != nullptr) element.next->previous = element.previous;
  }

  T* head = nullptr;
};

}  // namespace pmtree::detail
