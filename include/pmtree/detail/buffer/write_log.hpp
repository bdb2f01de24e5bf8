// The write log: numbered records, appended one after another to a file of equal segments.
//
// So whatever kind of crash it was, the writes to keep lie before the first gap. A segment is reused only when every
// number up to its last has been drained; recycling by counts of live records, as LodgeTree does, would let an old put
// outlive the newer one that replaced it.
//
// A log that an earlier run left is never appended to. Torn records beyond its end could otherwise come back to life.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "pmtree/detail/buffer/log_file.hpp"
#include "pmtree/detail/concurrency/group_commit.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

/// One thread at a time changes it.
class WriteLog {
 public:
  static constexpr std::size_t kLeastBytes = kLogSizeStep;

  explicit WriteLog(Storage& storage) noexcept
      : storage_(storage), persistence_(storage.persistence()), beacon_(storage.pools().beacon()) {}

  /// Opens the file that the root records, and returns its writes, oldest first. Throws `corrupt` if some are lost.
  [[nodiscard]] std::vector<Logged> recover();
  void create(std::uint64_t bytes);
  /// Removes the file. Every write has been drained, and no reader is in it.
  void discard();
  /// The same, but another thread gives the space back, which takes as long as the rest of a close. It is done by the
  /// time that this object is gone.
  void discard_at_close();
  [[nodiscard]] bool has_file() const noexcept { return file_ != nullptr; }
  [[nodiscard]] LogFile& file() noexcept { return *file_; }

  /// Whether a log of `log_bytes` takes these as one batch, given that it is drained first if need be, and that it only
  /// points to values of `large_bytes` or more.
  [[nodiscard]] static bool accepts(std::uint64_t log_bytes, std::span<const Change> changes,
                                    std::size_t large_bytes) noexcept;
  [[nodiscard]] static constexpr std::size_t most_record_bytes(std::uint64_t log_bytes) noexcept {
    return log_segment_bytes(log_bytes) / kLeastRecordsInSegment;
  }

  /// Returns false if the log is too full for the batch, and throws `no_space` if the device is.
  [[nodiscard]] bool make_room(std::span<const Change> changes);
  /// Appends the next record of that batch.
  [[nodiscard]] const LogRecord& append(const Change& change, bool batch_goes_on) noexcept;
  /// Ends the batch, and returns its last number. It now survives a crash of the process, and unless the mode syncs
  /// files, all else that the mode promises.
  Sequence complete();

  /// The last number of the last complete batch. Any thread may ask.
  [[nodiscard]] const std::atomic<Sequence>& completed() const noexcept { return completed_; }
  /// The last that readers may see, which in `sync` is the last that is durable. It too ends a batch.
  [[nodiscard]] const std::atomic<Sequence>& visible() const noexcept {
    return persistence_.mode() == Durability::sync ? commits_.durable_word() : completed_;
  }
  /// Waits until the writes up to `sequence` survive power loss. One sync serves all who are waiting when it starts.
  /// Any thread may call it.
  void make_durable(Sequence sequence);

  /// Does that, and has the root say so if the records point to values. Those may then be linked, or freed.
  void vouch_for(Sequence sequence);
  /// The same for all of them, and the root also says that no others count.
  void end();

  /// Reuses the room of the writes up to `sequence`. The root says that they are drained, and no reader is in them.
  void release(Sequence sequence) noexcept;
  /// Gives a disk back a piece of the file's free end, and returns false if there was none.
  [[nodiscard]] bool shrink() noexcept;

  [[nodiscard]] std::uint64_t used_bytes() const noexcept { return used_bytes_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t free_bytes() const noexcept {
    return kLogSegments * segment_bytes_ - used_bytes() + room_.size();
  }

 private:
  static constexpr Sequence kFree = 0;

  [[nodiscard]] std::size_t free_segment_from(std::size_t first) const noexcept;

  Storage& storage_;
  const Persistence& persistence_;
  const Beacon beacon_;
  std::unique_ptr<LogFile> file_;
  std::jthread freeing_;
  std::size_t segment_bytes_ = 0;
  std::array<Sequence, kLogSegments> segments_ = {};  // Free, or the last number in it.
  std::size_t open_ = 0;                              // The segment that is being appended to.
  std::span<std::byte> room_;                         // What is left of it.
  Sequence appended_ = 0;
  std::atomic<std::uint64_t> used_bytes_ = 0;
  std::atomic<Sequence> last_pointer_ = 0;  // The last record that points to its value.

  alignas(kLineBytes) std::atomic<Sequence> completed_ = 0;
  alignas(kLineBytes) GroupCommit commits_;
};

}  // namespace pmtree::detail
