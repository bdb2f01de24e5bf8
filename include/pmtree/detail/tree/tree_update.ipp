#include "pmtree/detail/tree/tree_update.hpp"

#include <utility>

#include "pmtree/detail/tree/forest.hpp"

namespace pmtree::detail {

TreeUpdate::TreeUpdate(Forest& forest, Participant& self, AtomicUpdate& update, std::size_t likely_nodes, Role role)
    : updater_(forest.updater()),
      self_(self),
      role_(role),
      update_(update),
      log_(updater_.log()),
      edits_(update.scratch()),
      logged_(update.scratch()) {
  update.storage().redo_log().prefetch_own_lane();
  await_log_room(likely_nodes);
  logged_.reserve(4);
  pin_.emplace(update.storage().epochs(), self);
}

void TreeUpdate::join(Edit& edit, Ref root) {
  PMTREE_ASSERT(root > last_root_, "trees are locked in the order of their roots");
  last_root_ = root;
  edits_.push_back(&edit);
}

void TreeUpdate::await_log_room(std::size_t nodes) {
  for (Backoff backoff; !log_.has_room(nodes); backoff.wait()) {
    update_.storage().health().require_writable();
    updater_.catch_up();
  }
}

void TreeUpdate::unlock_new_nodes() noexcept {
  if (!std::exchange(new_nodes_locked_, false)) return;
  const Storage& storage = update_.storage();
  for (const Ref ref : logged_) {
    if ((ref & SmoEntry::kDropped) == 0)
      storage.at<DataNode>(ref).lock.unlock(Version().as_locked(storage.generation()));
  }
}

void TreeUpdate::commit() {
  await_log_room(logged_.size());  // Replay takes no node's lock, so it cannot be waiting for these.
  for (Edit* const edit : edits_) edit->before_prepare();
  log_.record(update_, logged_);
  for (Edit* const edit : edits_) edit->before_stage();
  update_.stage();
  for (Edit* const edit : edits_) edit->before_apply();
  update_.apply();
  if (role_ == Role::sole_writer) unlock_new_nodes();
  for (Edit* const edit : edits_) edit->after_apply();
  update_.finish(&*pin_);
  if (logged_.empty()) return;
  log_.publish();
  updater_.wake();
}

}  // namespace pmtree::detail
