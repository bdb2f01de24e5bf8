#include "pmtree/detail/history/shared_value.hpp"

#include <new>

#include "pmtree/detail/history/slab_heap.hpp"
#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

SharedValue::SharedValue(std::string_view bytes) {
  if (bytes.size() > sizeof word_) {
    share(bytes);
    return;
  }
  append_bytes(word_.data(), bytes);
  size_ = static_cast<std::uint8_t>(bytes.size());
  kind_ = Kind::own;
}

SharedValue::SharedValue(std::string_view bytes, SlabHeap& heap) {
  if (bytes.size() <= sizeof word_ || bytes.size() > UINT8_MAX) {
    *this = SharedValue(bytes);
    return;
  }
  void* const copy = heap.allocate(bytes.size());
  append_bytes(static_cast<char*>(copy), bytes);
  word_ = std::bit_cast<decltype(word_)>(copy);
  size_ = static_cast<std::uint8_t>(bytes.size());
  kind_ = Kind::in_slab;
}

std::size_t SharedValue::heap_bytes_for(std::size_t size) noexcept {
  if (size <= sizeof word_) return 0;
  return size <= UINT8_MAX ? SlabHeap::block_bytes(size) : SlabHeap::malloc_bytes(sizeof(Block) + size);
}

void SharedValue::share(std::string_view bytes) {
  void* const copy = ::operator new(sizeof(Block) + bytes.size());
  append_bytes(reinterpret_cast<char*>(new (copy) Block{1, static_cast<std::uint32_t>(bytes.size())} + 1), bytes);
  word_ = std::bit_cast<decltype(word_)>(copy);
  kind_ = Kind::shared;
}

void SharedValue::let_go() noexcept {
  if (kind_ == Kind::in_slab) return SlabHeap::free(address(), size_);
  if (block()->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) ::operator delete(block());
}

}  // namespace pmtree::detail
