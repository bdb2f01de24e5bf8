// Redo records: how an atomic update's steps become all or nothing. atomic_update.hpp gives the protocol.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/storage/lanes.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

/// A step is a pointer with one of these in its low bits, and then an operand unless it is `free`.
enum class Step : std::uint8_t {
  set,       ///< Store the operand in the word.
  allocate,  ///< Mark the block allocated, in a chunk whose kind is the operand.
  free,      ///< Mark the block free.
};

[[nodiscard]] constexpr std::uint64_t step_word(Step step, Ref ref) noexcept {
  return ref | static_cast<std::uint8_t>(step);
}

/// Calls `visit(step, ref, operand)` until it returns false, and says whether all were visited.
template <class F>
bool for_each_step(std::span<const std::uint64_t> steps, const F& visit) {
  for (std::size_t at = 0; at < steps.size();) {
    const auto step = static_cast<Step>(steps[at] & 7);
    const Ref ref = steps[at++] & ~Ref{7};
    if (step != Step::free && at == steps.size()) return false;
    if (!visit(step, ref, step == Step::free ? 0 : steps[at++])) return false;
  }
  return true;
}

/// The steps of the record in `lane`, if it is whole. `read(ref, bytes)` copies from the store, or returns false.
[[nodiscard]] std::optional<std::vector<std::uint64_t>> whole_steps(
    const RedoLane& lane, std::uint64_t most_words, const std::function<bool(Ref, std::span<std::byte>)>& read);

/// Stores every step. Doing so twice changes nothing.
void apply_steps(const PoolSet& pools, const Persistence& persistence, std::span<const std::uint64_t> steps) noexcept;

/// The steps of the record in `lane`, if it is whole and at least one of them has taken effect.
[[nodiscard]] std::optional<std::vector<std::uint64_t>> committed_steps(const PoolSet& pools, const RedoLane& lane);

class RedoLog {
 public:
  explicit RedoLog(Storage& storage) noexcept
      : storage_(storage), lanes_(storage, kRootLanes, kRootOffset + offsetof(Root, lane_groups)) {}

  /// Finishes every atomic update that had committed, and forgets the rest.
  void recover();
  /// The same for a store that is only read. The pages that it changes become private copies.
  void recover_in_memory();
  /// Whether a writer in another process is between two steps of an atomic update, or has died there.
  [[nodiscard]] bool is_half_applied() const;

  /// The lane's last flush may have taken it out of the cache.
  void prefetch_own_lane() const noexcept { prefetch(&storage_.at<RedoLane>(lanes_.own_lane().log), 2 * kLineBytes); }

  /// Frees the lanes outside the root. The caller holds none.
  void remove_groups() {
    lanes_.remove_groups([] {});
  }
  void audit(Audit& audit) const { lanes_.audit(audit); }

  /// A lane, with room for a record of a given size.
  class Writer {
   public:
    /// Throws `no_space` only for a record of more than `kReserveSpillWords`.
    Writer(RedoLog& log, std::size_t words);
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer();

    /// Makes the record durable, and with it all that the caller has flushed.
    void stage(std::span<const std::uint64_t> steps);
    /// Makes the applied steps durable, and then the record's absence.
    void finish(std::span<const std::uint64_t> steps);
    /// The table sum that belongs to the lane, which in the file modes is one of the root's.
    [[nodiscard]] Ref table_sum() const noexcept {
      return kRootOffset + offsetof(Root, table_sums) + ((*claim_)->log - kRootLanes) / sizeof(RedoLane) * sizeof(Word);
    }
    /// For an atomic update without a record: lets recovery flush the word, should the process die before it does.
    void note(Ref word) noexcept { lane().last_word.store(word); }

   private:
    struct Segment {
      Ref ref;
      std::size_t capacity;
    };

    [[nodiscard]] RedoLane& lane() const noexcept;
    void find_room(std::size_t words);
    void release_room() noexcept;

    RedoLog& log_;
    std::vector<Segment> spill_;
    std::unique_lock<std::mutex> reserve_;
    std::optional<Lanes<RedoLane>::Claim> claim_;
    bool written_ = false;
  };

 private:
  static constexpr Ref kRootLanes = kRootOffset + offsetof(Root, lanes);

  Storage& storage_;
  Lanes<RedoLane> lanes_;
  std::mutex reserve_;
};

}  // namespace pmtree::detail
