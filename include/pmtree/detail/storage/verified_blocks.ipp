#include "pmtree/detail/storage/verified_blocks.hpp"

#include <new>

#include "pmtree/detail/platform/zeroed_pages.hpp"

namespace pmtree::detail {

void VerifiedBlocks::add_pool(std::size_t number, std::uint64_t bytes) {
  if (has_all_) return;
  const std::uint64_t lines = bytes / kLineBytes;
  auto* const words = map_zeroed<Word>(Table::words_for(lines));
  if (words == nullptr) throw std::bad_alloc();
  unmap_zeroed(tables_[number].words, Table::words_for(tables_[number].lines));
  tables_[number] = {make_ref(number, 0), lines, words};
}

void VerifiedBlocks::clear() noexcept {
  for (Table& table : tables_) {
    if (table.words == nullptr) return;
    unmap_zeroed(table.words, Table::words_for(table.lines));
    table = {};
  }
}

void VerifiedBlocks::add(Ref ref) noexcept {
  if (has(ref)) return;
  const std::uint64_t line = offset_of(ref) / kLineBytes;
  tables_[pool_of(ref)].words[line / 64].set_bits(std::uint64_t{1} << line % 64);
}

void VerifiedBlocks::add_new(Block block) noexcept {
  if (block.kind.layer != Layer::overflow && block.kind.layer != Layer::catalogue && has_all_nodes()) return;
  add(block.ref);
  if (block.kind.layer == Layer::overflow && block.kind.block_bytes > kLineBytes) add(block.ref + kLineBytes);
}

void VerifiedBlocks::add_all_nodes() noexcept {
  for (std::mutex& mutex : mutexes_) mutex.lock();
  has_all_nodes_.store(true, std::memory_order_release);
  for (std::mutex& mutex : mutexes_) mutex.unlock();
}

}  // namespace pmtree::detail
