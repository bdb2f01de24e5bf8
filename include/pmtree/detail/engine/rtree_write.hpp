#pragma once

#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string_view>
#include <vector>

#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/write_path.hpp"

namespace pmtree::detail {

/// One R-tree's share of a change that is buffered or recorded. Each attempt at it goes from `begin` to `end`.
class RTreeWrite {
 public:
  struct Item {
    std::string_view key;
    spatial::Recount recount;
    std::uint64_t before = 0;  ///< These are the attempt's.
    std::uint64_t after = 0;
    bool is_buffered = false;
  };

  /// The keys ascend strictly.
  RTreeWrite(RTreeEngine& engine, std::span<Item> items) noexcept : engine_(&engine), items_(items) {}

  [[nodiscard]] RTreeEngine& engine() const noexcept { return *engine_; }

  /// Takes the R-tree's lock, and reads the numbers of copies. Returns the last buffered write that they rest on.
  [[nodiscard]] Sequence begin(const Mutation::Attempt& attempt);
  /// It must follow `begin`, even one that has thrown.
  void end(bool is_made) noexcept;

  /// The writes that change a number.
  [[nodiscard]] std::size_t changes() const noexcept { return changes_; }
  [[nodiscard]] bool meets_buffered() const noexcept;
  void save_old_values(Recorder& recorder) const;

  // Through the buffer.
  void add_to(WritePlan& plan) const;
  void stamp(Sequence last) const noexcept { engine_->buffered_->stamp(last, true); }
  void unstamp() const noexcept { engine_->buffered_->unstamp(); }

  // Past it, by a merge, as a Rider does.
  /// Until `end`. In a full store the buffer may hold older writes to the entries, which would hide the change.
  void exclude_readers() { no_readers_ = engine_->buffered_->lock_to_write(); }
  void join(AtomicUpdate& update);
  void leave(Participant& self, bool committed) noexcept;
  /// Whoever changes the tree in another way calls this then.
  void note_direct() const noexcept;

 private:
  RTreeEngine* engine_;
  std::span<Item> items_;
  std::unique_lock<std::mutex> lock_;
  std::unique_lock<std::shared_mutex> no_readers_;
  std::size_t changes_ = 0;
  std::int64_t entries_ = 0;

  spatial::Tree::Merged merged_;
  OwnCounter* count_ = nullptr;  // Null unless the anchor is locked.
};

/// The commit point of a change with such shares: it gives their buffered entries its number.
class StampingPoint final : public CommitPoint {
 public:
  /// `inner` may be null.
  StampingPoint(CommitPoint* inner, std::span<const RTreeWrite> writes) noexcept : inner_(inner), writes_(writes) {}

  [[nodiscard]] bool reached_under_locks() noexcept override {
    return inner_ == nullptr || inner_->reached_under_locks();
  }
  [[nodiscard]] bool reached_in_log(std::uint64_t before, std::uint64_t last) noexcept override {
    if (inner_ != nullptr && !inner_->reached_in_log(before, last)) return false;
    for (const RTreeWrite& write : writes_) write.stamp(last);
    return true;
  }
  void failed_in_log() noexcept override {
    for (const RTreeWrite& write : writes_) write.unstamp();
  }

 private:
  CommitPoint* inner_;
  std::span<const RTreeWrite> writes_;
};

}  // namespace pmtree::detail
