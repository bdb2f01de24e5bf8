#pragma once

#include <memory>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/platform/process_stamp.hpp"
#include "pmtree/store.hpp"

namespace pmtree::detail {

/// What a Store and the handles that came from it share. It outlives the engine, so that all can find it closed.
struct SharedStore : std::enable_shared_from_this<SharedStore> {
  SharedStore(const std::filesystem::path& dir, const Schema& built_in, const Options& options,
              const Environment& environment);

  [[nodiscard]] static const std::shared_ptr<SharedStore>& of(const Store& store);

  [[nodiscard]] bool is_open() const noexcept { return engine != nullptr && !opener.inherited(); }
  void close();
  /// The next open recovers from a failure, as after a crash.
  void close_quietly() noexcept;

  std::unique_ptr<StoreEngine> engine;
  ProcessStamp opener;
  /// What the handles' `store()` returns. It does not move with the Store that owns this, and keeps nothing alive.
  Store view;
};

}  // namespace pmtree::detail
