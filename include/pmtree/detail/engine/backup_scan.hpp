// The index as it was at one instant, read while writers go on.
//
// Before a writer changes a key that the reader has not passed, it saves what the key held. The reader goes through the
// live index in order, and afterwards prefers whatever was saved. A write that it saw had saved its key before.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/engine/index_scanner.hpp"

namespace pmtree::detail {

template <NodeLayout Layout>
class BackupScan {
 public:
  using Key = typename Layout::Key;
  using Record = typename Layout::Record;

  explicit BackupScan(IndexEngine<Layout>& engine) noexcept : engine_(engine) {}

  /// Called by a writer before it changes `key`.
  void preserve(Key key) {
    const std::lock_guard guard(mutex_);
    if (finished_ || (passed_ && key <= *passed_) || saved_.contains(key)) return;
    OwnedSink<Layout> sink;
    const bool present = engine_.get(key, sink);
    saved_.emplace(key, present ? std::optional(sink.result()) : std::nullopt);
  }

  /// Calls `visit(record)` for every record, in order.
  template <class F>
  void for_each(const F& visit) {
    IndexScanner<Layout> scanner(engine_);
    for (auto page = scanner.seek({}, kSlots);; page = scanner.more(kSlots)) {
      const Saved saved = pass(page.empty() ? std::nullopt : std::optional(page.back().key));
      auto live = page.begin();
      for (const auto& [key, value] : saved) {
        for (; live != page.end() && live->key < key; ++live) visit(scanner.whole(*live));
        if (live != page.end() && live->key == key) ++live;
        if (value) visit(Record{key, *value});
      }
      for (; live != page.end(); ++live) visit(scanner.whole(*live));
      if (page.empty()) return;
    }
  }

 private:
  using Saved = std::map<typename Layout::OwnedKey, std::optional<typename Layout::OwnedValue>, std::less<>>;

  /// Takes out what was saved up to `last`, or all of it.
  Saved pass(std::optional<Key> last) {
    Saved taken;
    const std::lock_guard guard(mutex_);
    while (!saved_.empty() && (!last || saved_.begin()->first <= *last))
      taken.insert(taken.end(), saved_.extract(saved_.begin()));
    passed_ = last;
    finished_ = !last;
    return taken;
  }

  IndexEngine<Layout>& engine_;
  std::mutex mutex_;
  Saved saved_;
  std::optional<typename Layout::OwnedKey> passed_;
  bool finished_ = false;
};

}  // namespace pmtree::detail
