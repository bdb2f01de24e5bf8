#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pmtree/detail/concurrency/commit_point.hpp"
#include "pmtree/detail/history/history.hpp"

namespace pmtree::detail {

/// What a transaction's commit depends on.
class ReadSet {
 public:
  /// At which it was read.
  [[nodiscard]] virtual ListedSnapshot& snapshot() noexcept = 0;
  /// Throws `closed` if an index that it has read has been dropped. The caller is inside the write gate.
  virtual void require_open() const = 0;
  /// Whether no writer but `holder` has changed any of it since, or is about to. The caller is pinned.
  [[nodiscard]] virtual bool is_unchanged(std::uint32_t holder) const noexcept = 0;
  /// Whether another writer holds a key that the transaction writes. The caller is pinned.
  [[nodiscard]] virtual bool has_rival() const noexcept = 0;

 protected:
  ~ReadSet() = default;
};

/// Records one change, in three steps.
///
///  1. The writer holds each key and saves its old value, in the order of indexes and keys. So two writers of one key
///     take turns, and never wait for each other in a circle.
///  2. At the commit point the change gets its time and enters the filter, and a transaction's reads are verified. Of
///     two that each write what the other has read, the later finds the earlier's records. So the times give a serial
///     order.
///  3. The keys are let go once the change can be read by other writers, which in `sync` is before its sync.
///
/// A transaction whose own snapshot is the only one may skip the first step, if it goes straight to the trees. Its
/// commit point then refuses unless that is still so, and no other writer has begun to save a value that it replaces.
class Recorder final : public CommitPoint {
 public:
  /// `reads` may be null. Its snapshot is spared meanwhile, or a large transaction's own records would expire it at
  /// every try.
  [[gnu::always_inline]] Recorder(History& history, Participant& self, ReadSet* reads) noexcept
      : history_(history), self_(self), reads_(reads) {
    auto alive = ListedSnapshot::Status::alive;
    spares_ =
        reads != nullptr && reads->snapshot().status.compare_exchange_strong(alive, ListedSnapshot::Status::spared);
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// It comes after the change's fence, where each store waits for the media and a call makes several.
  [[gnu::always_inline]] ~Recorder() {
    if (bytes_ != counted_) count();
    for (const Held& key : keys()) {
      if (!stamped_ || !lasts_) key.record->stamp.store(0, std::memory_order_release);
      key.record->holder.store(0, std::memory_order_release);
    }
    if (key_lock_ != nullptr) key_lock_->store(false, std::memory_order_release);
    if (spares_) reads_->snapshot().status.store(ListedSnapshot::Status::alive, std::memory_order_release);
  }

  /// In place of `hold`, for such a transaction.
  void save_nothing() noexcept { saves_nothing_ = true; }
  /// The key counts as absent unless `save` follows. `hash` is for the filter. An open backlog allows only one key.
  void hold(const std::shared_ptr<UndoTree>& tree, std::string_view key, std::uint32_t hash, const Trail& trail = {});
  /// The old value of the key that was held last.
  void save(std::string_view value);
  void save(std::uint64_t word) noexcept {
    keys().back().record->value.set_word(word);
    ++saved_;
  }

  /// How many of the keys had a value.
  [[nodiscard]] std::size_t saved() const noexcept { return saved_; }
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  /// False if the change has been made, and is each key's only one in the history. The backlog sweeps for its own.
  [[nodiscard]] bool has_made_garbage() const noexcept { return !stamped_ || has_older_; }
  /// Whether the commit point has been passed.
  [[nodiscard]] bool is_stamped() const noexcept { return stamped_; }
  /// The change is over, and nothing has gone wrong since the commit point.
  void finish() noexcept { lasts_ = true; }

  [[nodiscard]] bool reached_under_locks() noexcept override;
  [[nodiscard]] bool reached_in_log(std::uint64_t before, std::uint64_t last) noexcept override;

 private:
  struct Held {
    UndoRecord* record;
    std::uint32_t hash;
  };

  [[nodiscard]] std::span<Held> keys() noexcept { return {many_.empty() ? few_.data() : many_.data(), held_}; }
  [[nodiscard]] bool stamp(Time before, Time time) noexcept;
  void count() noexcept;
  [[nodiscard]] bool make_room(std::uint64_t bytes);

  History& history_;
  Participant& self_;
  ReadSet* const reads_;
  const std::uint32_t holder_ = current_thread_number + 1;  // It has one, since it has a Participant.
  std::array<Held, 16> few_;
  std::vector<Held> many_;  // In its place, once that is too short.
  Backlog::KeyLock* key_lock_ = nullptr;
  std::size_t held_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t counted_ = 0;
  std::size_t saved_ = 0;
  bool spares_ = false;
  bool saves_nothing_ = false;
  bool has_room_ = true;
  bool has_older_ = false;
  bool stamped_ = false;
  bool lasts_ = false;  // The stamps stay, whatever happens now.
};

}  // namespace pmtree::detail
