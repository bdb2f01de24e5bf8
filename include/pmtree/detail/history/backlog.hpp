// Takes the undo trees out of the way of writers that only make single writes, as the SMO logs do with the ART.
//
// While the backlog is *open*, a writer puts its record on a list, and a background thread *files* those in their
// trees, many at a time. A lock that is chosen by the key's hash then keeps two writers of one key apart, and so a list
// has each key's records in order. A reader files what is left of its index's list before it looks in the tree.
//
// A change of several keys must hold them in the trees, and a commit must find every record there. So any such change
// closes the backlog first. It also closes if the thread falls behind, or readers keep having to do its work. It opens
// only for a history that has outgrown the cache.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "pmtree/detail/concurrency/background_job.hpp"
#include "pmtree/detail/concurrency/participants.hpp"
#include "pmtree/detail/history/undo_tree.hpp"
#include "pmtree/detail/system/environment.hpp"

namespace pmtree::detail {

class History;

class Backlog {
 public:
  using KeyLock = std::atomic<bool>;
  enum class Advice : std::uint8_t { nothing, open, close };

  Backlog(History& history, Participants& participants, const Environment& environment, std::uint64_t budget);

  /// It changes only while writers are paused.
  [[nodiscard]] bool is_open() const noexcept { return open_.load(std::memory_order_acquire); }

  /// While it is open. Takes the record, and returns its key's lock, which is held. The caller lets go of that after it
  /// has let go of the record.
  [[nodiscard]] KeyLock& add(const std::shared_ptr<UndoTree>& tree, UndoRecord::Owned record, std::uint32_t hash);

  /// Counts a recorded change.
  void note_change(bool is_single, std::uint64_t bytes) noexcept {
    const std::uint64_t gathered = gathered_.load(std::memory_order_relaxed);
    const std::uint64_t sum = !is_single ? 0 : gathered + (is_open() ? bytes : 1);
    if (sum != gathered) gathered_.store(sum, std::memory_order_relaxed);  // A rough count will do.
  }
  /// Whether it is time to call `attend`.
  [[nodiscard]] bool is_due() const noexcept {
    return gathered_.load(std::memory_order_relaxed) >= (is_open() ? round_bytes_ : patience_.load());
  }
  /// For a writer that has left the gate. Returns what it should do next.
  [[nodiscard]] Advice attend() noexcept;

  // Writers are paused for these three.

  void open() noexcept;
  void close();
  /// Closes it, and frees what it has.
  void discard() noexcept;
  /// For good.
  void stop() noexcept { filer_.stop(); }

  // The caller is not pinned for these two.

  /// After this the tree has the record of every write that the caller has seen.
  void catch_up(const UndoTree& tree) {
    if (tree.unfiled().has_any()) [[unlikely]] {
      help(tree);
    }
  }
  void file_all();

 private:
  void enrol(const std::shared_ptr<UndoTree>& tree);
  void help(const UndoTree& tree);
  // The caller holds `filing_` for these two.
  void file(const std::shared_ptr<UndoTree>& tree);
  void file_in_hand(const std::shared_ptr<UndoTree>& tree);

  History& history_;
  Participants& participants_;
  const std::uint64_t least_patience_;
  const std::uint64_t least_history_bytes_;
  const std::uint64_t round_bytes_;
  std::atomic<std::uint64_t> patience_;  // The single writes in a row after which it opens.
  std::atomic<bool> open_ = false;

  // While it is open the bytes since the last round was asked for, and otherwise the single writes in a row.
  alignas(kLineBytes) std::atomic<std::uint64_t> gathered_ = 0;
  alignas(kLineBytes) std::array<KeyLock, 4096> key_locks_ = {};

  alignas(kLineBytes) std::mutex filing_;
  std::atomic<unsigned> rounds_behind_ = 0;
  std::atomic<unsigned> helps_ = 0;               // By readers, since the last round was asked for.
  std::atomic<std::uint64_t> garbage_bytes_ = 0;  // Filed on top of others, and not yet swept for.
  std::vector<std::shared_ptr<UndoTree>> trees_;  // Those that have been written to since it opened.
  BackgroundJob filer_;
};

}  // namespace pmtree::detail
