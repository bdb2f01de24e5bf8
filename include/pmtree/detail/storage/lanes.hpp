// Gives each thread a lane of a persistent log to itself, on its own NUMA node. One that cannot have that, as in a
// store that is nearly full, takes any free lane in the root.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <optional>
#include <variant>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/lane_blocks.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {

/// `Log` is what a lane has in the store, and `State` what it has in DRAM.
template <class Log, class State = std::monostate>
class Lanes {
 public:
  struct alignas(kLineBytes) Lane : State {
    std::atomic<bool> taken = true;  // Also while its group is not open.
    std::atomic<Ref> log = 0;
  };

  /// `first` is the Ref of the root's lanes, and `links` that of the links to the others.
  Lanes(Storage& storage, Ref first, Ref links) noexcept
      : first_(first), blocks_(storage, links, kLanes * sizeof(Log)) {
    root_.open(first);
  }
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes() {
    for (const auto& group : groups_) delete group.load();
  }

  class Claim {
   public:
    explicit Claim(Lanes& lanes) : lane_(lanes.take()) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { lane_.taken.store(false, std::memory_order_release); }

    [[nodiscard]] Lane* operator->() const noexcept { return &lane_; }

   private:
    Lane& lane_;
  };

  /// The one that the caller is likely to claim.
  [[nodiscard]] const Lane& own_lane() const noexcept {
    const std::uint32_t thread = current_thread_number;
    const std::optional<std::size_t> own = blocks_.own_group(thread);
    const Group* const group = own ? groups_[*own].load(std::memory_order_acquire) : nullptr;
    return (group != nullptr ? *group : root_).lanes[thread % kLanes];
  }

  /// Visits the Ref of each log that the store has, whoever wrote it. Throws `corrupt` if a link is damaged.
  void for_each_stored(FunctionRef<void(Ref)> visit) const {
    for (std::size_t group = 0; group <= kLaneGroups; ++group) {
      const Ref first = group == kLaneGroups ? first_ : blocks_.block_of(group);
      for (std::size_t lane = 0; first != 0 && lane < kLanes; ++lane) visit(first + lane * sizeof(Log));
    }
  }

  /// Has `for_each` visit the lanes that an earlier run has left.
  void take_over() {
    for (std::size_t group = 0; group < kLaneGroups; ++group) {
      if (const Ref block = blocks_.block_of(group); block != 0) group_at(group).place(block);
    }
  }

  /// Includes the lanes of groups that have been removed, whose logs are gone.
  template <class F>
  void for_each(const F& visit) {
    for (Lane& lane : root_.lanes) visit(lane);
    for (std::size_t at = 0, end = groups_end_.load(); at < end; ++at) {
      Group* const group = groups_[at].load();
      for (std::size_t lane = 0; group != nullptr && lane < kLanes; ++lane) visit(group->lanes[lane]);
    }
  }

  /// Removes every group but the root's. Once nobody holds their lanes, `empty` must finish with their logs.
  void remove_groups(FunctionRef<void()> empty) {
    for (Backoff backoff; is_changing_.exchange(true);) backoff.wait();
    const AtExit done([this] { is_changing_ = false; });
    for (std::size_t at = 0; at < kLaneGroups; ++at) {
      if (blocks_.block_of(at) == 0) continue;
      if (Group* const group = groups_[at].load()) group->close();
      empty();
      blocks_.remove(at);
    }
  }

  void audit(Audit& audit) const { blocks_.audit(audit); }

 private:
  struct Group {
    void place(Ref first) noexcept {
      for (std::size_t lane = 0; lane < kLanes; ++lane)
        lanes[lane].log.store(first + lane * sizeof(Log), std::memory_order_relaxed);
    }
    void open(Ref first) noexcept {
      place(first);
      for (Lane& lane : lanes) lane.taken.store(false, std::memory_order_release);
      is_open = true;
    }
    void close() noexcept {
      if (!is_open.exchange(false)) return;
      for (Lane& lane : lanes) {
        for (Backoff backoff; !try_take(lane);) backoff.wait();
      }
    }

    std::array<Lane, kLanes> lanes;
    std::atomic<bool> is_open = false;
  };

  static bool try_take(Lane& lane) noexcept { return !lane.taken.exchange(true, std::memory_order_acquire); }

  Lane& take() {
    const std::uint32_t thread = thread_number();
    if (const std::optional<std::size_t> own = blocks_.own_group(thread); own && is_open(*own)) {
      if (Lane& lane = groups_[*own].load()->lanes[thread % kLanes]; try_take(lane)) return lane;
    }
    Backoff backoff;
    for (std::size_t at = thread;; ++at, backoff.wait()) {
      if (Lane& lane = root_.lanes[at % kLanes]; try_take(lane)) return lane;
    }
  }

  /// Opens it if it can. That takes an atomic update, and so may come here again for a redo lane.
  bool is_open(std::size_t at) noexcept {
    if (const Group* const group = groups_[at].load(); group != nullptr && group->is_open) return true;
    try {
      if (has_met_damage_ || !blocks_.can_spare_one() || is_changing_.exchange(true)) return false;
      const AtExit done([this] { is_changing_ = false; });
      if (Group& group = group_at(at); !group.is_open) group.open(blocks_.prepare(at));
      return true;
    } catch (const Error& error) {
      has_met_damage_ = error.code() == Errc::corrupt;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the root's lanes need no memory.
    }
    return false;
  }

  Group& group_at(std::size_t at) {
    if (groups_[at].load() == nullptr) groups_[at] = new Group();
    groups_end_ = std::max(groups_end_.load(), at + 1);
    return *groups_[at].load();
  }

  Group root_;
  Ref first_;
  LaneBlocks blocks_;
  std::array<std::atomic<Group*>, kLaneGroups> groups_{};  // Each stays until the end, so that anyone may look at it.
  std::atomic<std::size_t> groups_end_ = 0;
  std::atomic<bool> is_changing_ = false;  // Locks the making, opening and closing of groups.
  std::atomic<bool> has_met_damage_ = false;
};

}  // namespace pmtree::detail
