// In `sync` a write enters its memtable before its sync, so that writers can share that. Until then no reader may see
// it. This list tells a reader what the key held before, so that it need not wait.
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "pmtree/detail/buffer/log_format.hpp"

namespace pmtree::detail {

class IndexBuffer;

class UnsyncedWrites {
 public:
  struct Write {
    IndexBuffer* index;
    const LogRecord* record;
    Sequence sequence;
    Logged replaced;             ///< The key's buffered write before this one.
    Sequence replaced_sequence;  ///< 0 if it had none.
  };
  /// Empty, or one batch, whose numbers are consecutive. It is a list so that adding it allocates nothing.
  using Batch = std::list<std::vector<Write>>;

  /// Before the batch is complete.
  void add(Batch batch) noexcept;
  /// The writes up to this one are durable.
  void forget_up_to(Sequence durable) noexcept;

  /// Given a write after `visible`, the key's last one up to `visible`, or a later one that has become durable
  /// meanwhile. Nothing means that the tree has the answer. The caller has read `drained` under its pin.
  [[nodiscard]] std::optional<Logged> as_of(Logged write, Sequence visible, Sequence drained) const noexcept;

  /// Oldest first.
  [[nodiscard]] std::vector<Write> after(Sequence durable) const;

 private:
  mutable std::mutex mutex_;
  Batch batches_;  // Oldest first. There is at most one for each thread that waits.
};

}  // namespace pmtree::detail
