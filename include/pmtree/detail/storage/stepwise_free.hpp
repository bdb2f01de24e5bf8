#pragma once

#include <cstdint>
#include <optional>
#include <unordered_set>

#include "pmtree/detail/storage/atomic_update.hpp"

namespace pmtree::detail {

/// Frees a structure of any size that nobody else can reach, in a series of atomic updates that each fit a full store.
/// The caller clears the pointer to whatever it frees before it calls `end_step`, so after a crash it can start again
/// from the top.
class StepwiseFree {
 public:
  explicit StepwiseFree(Storage& storage) : storage_(storage), update_(storage) {}

  [[nodiscard]] Storage& storage() const noexcept { return storage_; }
  /// The atomic update in hand, until the end of the step.
  [[nodiscard]] AtomicUpdate& update() noexcept { return *update_; }

  /// Throws `corrupt` if the block is not allocated to `layer`, or has been freed already.
  void free(Ref block, Layer layer, bool continues = false);
  void set(Ref block, Word& word, std::uint64_t value) { update_->set(block, word, value); }
  [[nodiscard]] std::uint64_t get(const Word& word) const noexcept { return update_->get(word); }

  /// A crash may stop here. One step may free as much as the largest value.
  void end_step();
  /// Commits the steps that have not been.
  void commit();

 private:
  Storage& storage_;
  std::optional<AtomicUpdate> update_;
  std::unordered_set<Ref> freed_;  // By the update in hand. The chunk tables know of the earlier ones.
};

}  // namespace pmtree::detail
