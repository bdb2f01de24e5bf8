#include "pmtree/detail/history/shared_value.hpp"

#include <new>

#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::detail {

SharedValue::SharedValue(std::string_view bytes) {
  if (bytes.size() <= sizeof word_) {
    append_bytes(word_.data(), bytes);
    size_ = static_cast<std::uint8_t>(bytes.size());
    kind_ = Kind::own;
    return;
  }
  void* const address = ::operator new(sizeof(Block) + bytes.size());
  append_bytes(reinterpret_cast<char*>(new (address) Block{1, static_cast<std::uint32_t>(bytes.size())} + 1), bytes);
  std::memcpy(word_.data(), static_cast<const void*>(&address), sizeof address);
  kind_ = Kind::shared;
}

void SharedValue::let_go() noexcept {
  if (block()->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) ::operator delete(block());
}

}  // namespace pmtree::detail
