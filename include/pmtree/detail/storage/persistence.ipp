#include "pmtree/detail/storage/persistence.hpp"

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
