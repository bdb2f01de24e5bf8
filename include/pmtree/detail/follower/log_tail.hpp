// The writes that another process has logged and not yet drained, as a reader has copied them. They lie in at most two
// sets. The newer stops taking writes when the first of its own have been drained, and a set goes when all have been.
#pragma once

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "pmtree/detail/follower/copied_writes.hpp"
#include "pmtree/detail/follower/log_cursor.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/pool_set.hpp"

namespace pmtree::detail {

class LogTail {
 public:
  explicit LogTail(Storage& storage) noexcept
      : storage_(storage), beacon_(storage.pools().beacon()), root_(storage.at<LogRoot>(kLogRoot)), cursor_(storage) {}

  // No other thread is using it for these two.

  void clear() noexcept;
  /// Copies a log that has no writer, as recovery would find it. `is_still_so()` is asked once the file is open.
  void load(FunctionRef<bool()> is_still_so);

  // The caller is pinned, and what it gets lasts while it stays so.

  /// Copies all that a live writer shows by now. Throws `corrupt` if some is not to be found.
  [[gnu::always_inline]] void catch_up() {
    const Sequence visible = beacon_.visible();
    if (visible != Beacon::kNoLog && visible > copied()) copy_up_to(visible);
  }

  /// Whether it may lack a write to a key with this hash.
  [[nodiscard]] bool is_behind(std::uint32_t hash) const noexcept { return beacon_.last_write_to(hash) > copied(); }

  /// Whether the writer has changed a record since `clear`, which is then due again.
  [[nodiscard]] bool is_revoked() const noexcept { return beacon_.revocations() != revocations_; }
  [[nodiscard]] bool is_empty() const noexcept { return sets_.load(std::memory_order_acquire) == nullptr; }
  /// The trees hold the writes up to this one, or later ones that passed by the log.
  [[nodiscard]] Sequence drained() const noexcept { return root_.drained.load(); }
  [[nodiscard]] Sequence copied() const noexcept { return copied_.load(std::memory_order_acquire); }

  /// The latest write to the key, unless it has been drained.
  [[nodiscard]] std::optional<Logged> find(const CopiedWrites::Key& key) const noexcept;
  void prefetch_for(const CopiedWrites::Key& key) const noexcept;
  /// Calls `visit` on each memtable of the index, the older first. Nothing is copied meanwhile.
  void for_each_memtable(Owner owner, FunctionRef<void(const Memtable&)> visit);

  /// The bytes of the records.
  [[nodiscard]] std::uint64_t used_bytes();

 private:
  using Sets = std::array<std::shared_ptr<CopiedWrites>, 2>;  // The newer first. Either may be null.
  struct Retired {
    std::unique_ptr<const Sets> sets;
    Epoch epoch = 0;
  };

  void copy_up_to(Sequence visible);
  /// Returns the set for the record with this number.
  CopiedWrites& make_room(Sequence sequence, Sequence drained);
  void forget_up_to(Sequence drained);
  void flush() noexcept;
  void publish(const Sets& sets);

  Storage& storage_;
  const Beacon beacon_;
  const LogRoot& root_;
  std::atomic<Sequence> copied_ = 0;
  std::uint64_t revocations_ = 0;
  std::atomic<const Sets*> sets_ = nullptr;  // Null if it would hold none.

  std::mutex copying_;
  LogCursor cursor_;
  std::unique_ptr<const Sets> owned_;
  std::list<Retired> retired_;
};

}  // namespace pmtree::detail
