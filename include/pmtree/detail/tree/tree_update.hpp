// One atomic update of the data layer, in any number of trees, with its SMO log entry inside it.
//
// It holds what the trees' edits have in common: a lane of the SMO log, the pin, and the new nodes, which are born
// locked. A writer's nodes stay locked until the atomic update has finished.
#pragma once

#include <memory_resource>
#include <optional>
#include <vector>

#include "pmtree/detail/smo/updater.hpp"
#include "pmtree/detail/storage/atomic_update.hpp"
#include "pmtree/detail/tree/tree.hpp"

namespace pmtree::detail {

class TreeUpdate {
 public:
  /// One tree's share. It joins when it is made, and is destroyed before the update is.
  class Edit {
   public:
    /// The last words that it sets.
    virtual void before_prepare() = 0;
    /// The last direct writes, before the first fence.
    virtual void before_stage() = 0;
    virtual void before_apply() = 0;
    virtual void after_apply() noexcept = 0;

   protected:
    ~Edit() = default;
  };

  /// Waits for log room to add or drop `likely_nodes`, so that `commit` seldom has to under its locks, and pins.
  /// `update` holds any overflow chains.
  TreeUpdate(Forest& forest, Participant& self, AtomicUpdate& update, std::size_t likely_nodes,
             Role role = Role::shared_writer);
  TreeUpdate(const TreeUpdate&) = delete;
  TreeUpdate& operator=(const TreeUpdate&) = delete;
  ~TreeUpdate() { unlock_new_nodes(); }

  [[nodiscard]] AtomicUpdate& atomic() const noexcept { return update_; }
  [[nodiscard]] Participant& self() const noexcept { return self_; }
  [[nodiscard]] Role role() const noexcept { return role_; }

  /// Trees join in the order of their roots, and each takes all its locks before the next joins.
  void join(Edit& edit, Ref root);
  void log_created(Ref node) { logged_.push_back(node); }
  void log_dropped(Ref node) { logged_.push_back(node | SmoEntry::kDropped); }

  void commit();

 private:
  void await_log_room(std::size_t nodes);
  void unlock_new_nodes() noexcept;

  Updater& updater_;
  Participant& self_;
  const Role role_;
  AtomicUpdate& update_;
  SmoLog::Writer log_;
  std::optional<Epochs::Pin> pin_;
  std::pmr::vector<Edit*> edits_;
  std::pmr::vector<Ref> logged_;  // The nodes created and dropped, as the log names them.
  Ref last_root_ = 0;
  bool new_nodes_locked_ = true;
};

}  // namespace pmtree::detail
