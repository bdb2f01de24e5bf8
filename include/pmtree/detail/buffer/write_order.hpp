// A drain goes by key and the log by time, so as a rule the log must be durable before a tree changes: a power loss
// could otherwise leave the trees with writes that are no prefix of the whole. Ascending writes are the exception. If
// each step takes the very next ones and ends with a batch, every state of the trees is such a prefix, and replaying
// any part of the log over it changes no key back. Their records then need never reach the disk.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "pmtree/detail/buffer/log_format.hpp"

namespace pmtree::detail {

/// Follows a drain for as long as it takes the writes in the order in which they were made.
class WriteOrder {
 public:
  WriteOrder(Sequence drained, std::uint64_t log_salt) noexcept : last_(drained), salt_(log_salt) {}

  /// Returns false if the write is not the next. So it does for one that points to its value, since the root must
  /// vouch for such a record before that is linked.
  [[nodiscard]] bool take(const Logged& write) {
    if (write.record->sequence != last_ + 1 || write.by_pointer()) return false;
    unverified_.push_back({write.record, write.record->unpadded_bytes()});
    ++last_;
    ends_batch_ = (write.record->flags & LogRecord::kBatchGoesOn) == 0;
    return true;
  }
  [[nodiscard]] Sequence last() const noexcept { return last_; }
  [[nodiscard]] bool ends_batch() const noexcept { return ends_batch_; }

  /// Whether those taken since the last call are as they were written. It is asked once they have been copied. The
  /// kernel may forget a page that it has failed to write, and tells of that only at a sync.
  [[nodiscard]] bool verify() noexcept {
    Sequence sequence = last_ - unverified_.size();
    const bool are_whole = std::ranges::all_of(unverified_, [&](const Taken& taken) {
      // An older record in the same place has a sound checksum too.
      return taken.record->sequence == ++sequence && taken.record->unpadded_bytes() == taken.bytes &&
             verified_write(*taken.record, salt_);
    });
    unverified_.clear();
    return are_whole;
  }

 private:
  struct Taken {
    const LogRecord* record;
    std::size_t bytes;
  };

  Sequence last_;
  std::uint64_t salt_;
  bool ends_batch_ = true;
  std::vector<Taken> unverified_;
};

}  // namespace pmtree::detail
