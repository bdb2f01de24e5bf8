// Makes the copies of indexes that history/copies.hpp finds due, on a thread of its own. It reads an index at the
// snapshot's time, as any reader would.
//
// Once every snapshot has a copy of an index, that index is *exempt*: its writers save no old values. The next snapshot
// or transaction pauses the writers to end that, as the first one does to start the recording.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "pmtree/detail/concurrency/background_job.hpp"
#include "pmtree/detail/engine/index_engine.hpp"
#include "pmtree/detail/history/copies.hpp"

namespace pmtree::detail {

class Copier {
 public:
  explicit Copier(StoreEngine& store);

  /// Does all that is due. Only a test of a store without background threads calls it.
  void run();
  /// For good. A copy that is under way is given up.
  void stop() noexcept;
  /// Writers are paused.
  void end_exemptions() noexcept;

 private:
  template <NodeLayout Layout>
  void make_copy(IndexEngine<Layout>& index, const Copies::Order& order);
  [[nodiscard]] bool try_to_exempt(const std::shared_ptr<Table>& table);

  StoreEngine& store_;
  std::vector<std::weak_ptr<Table>> exempt_;  // It changes only while writers are paused.
  std::atomic<bool> is_stopping_ = false;
  BackgroundJob job_;
};

}  // namespace pmtree::detail
