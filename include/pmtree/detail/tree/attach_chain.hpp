#pragma once

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/storage/block_writer.hpp"

namespace pmtree::detail {

/// Gives a record that is too large for a node its chain, unless the write buffer has already written one into
/// reserved blocks. Done before locking, since it may copy a gigabyte.
inline void attach_chain(AtomicUpdate& update, BlockWriter& writer, PackedLayout::Record& record) {
  if (record.overflow != 0) return adopt_overflow(update, record.overflow);
  if (!PackedLayout::overflows(record)) return;
  const std::string_view key = record.key.size() >= PackedLayout::kOverflows ? record.key : std::string_view();
  record.overflow = write_overflow(update, writer, key, record.value);
}
inline void attach_chain(AtomicUpdate& /*update*/, BlockWriter& /*writer*/, WordLayout::Record& /*record*/) noexcept {}

}  // namespace pmtree::detail
