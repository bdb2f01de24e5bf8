#include "pmtree/detail/storage/persistence.hpp"

#include <array>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/storage/file_sync.hpp"

namespace pmtree::detail {

bool Persistence::may_change(const void* address) const noexcept { return !files_.pools().is_sealed(address); }

void Persistence::flush_in_general(Site site, const void* address, std::size_t bytes) const noexcept {
  // Those two flush what they have not stored to.
  PMTREE_ASSERT(site == Site::close_chunk || site == Site::recovered_word || !files_.pools().is_unbacked(address),
                "a chunk is backed before it is stored to");
  if (probe_ != nullptr && !probe_->flushing(site, {static_cast<const std::byte*>(address), bytes})) return;
  if (syncs_files()) {
    files_.mark(address);
  } else if (mode_ == Durability::adr || (mode_ == Durability::eadr && bytes > kEagerBytes)) {
    write_back(write_back_, address, bytes);
  }
}

/// A line that is stored in the usual way must first be read from the media, and one that is streamed whole need not.
void Persistence::fill(Site site, char* block, std::string_view head, std::string_view rest) const noexcept {
  if (!plain_adr_) {
    append_bytes(append_bytes(block, head), rest);
    return flush(site, block, head.size() + rest.size());
  }
  PMTREE_ASSERT(may_change(block), "a chunk's seal is verified before the chunk is changed");
  std::array<char, kLineBytes> first;
  std::array<char, kLineBytes> last = {};
  append_bytes(append_bytes(first.data(), head), rest.substr(0, kLineBytes - head.size()));
  rest.remove_prefix(kLineBytes - head.size());
  const std::size_t middle = rest.size() / kLineBytes * kLineBytes;
  append_bytes(last.data(), rest.substr(middle));
  library_stream(block + kLineBytes, rest.data(), middle);
  library_stream(block, first.data(), kLineBytes);
  if (middle != rest.size()) library_stream(block + kLineBytes + middle, last.data(), kLineBytes);
}

void Persistence::fence_in_general(Site site) const {
  if (probe_ != nullptr && !probe_->fencing(site)) return;
  if (syncs_files()) {
    files_.sync_marked();
  } else if (mode_ == Durability::adr) {
    drain_write_backs();
  } else {
    thread_fence<std::memory_order_release>();
  }
}

}  // namespace pmtree::detail
