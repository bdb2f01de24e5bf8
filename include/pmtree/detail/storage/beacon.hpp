// What a writer tells the readers in other processes, of whom it knows nothing: some words in the root, and locks on
// the folder. Only a close flushes the words, and they mean something only while the writer that set them lives.
#pragma once

#include <cstdint>

#include "pmtree/detail/concurrency/version_lock.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/system/folder.hpp"

namespace pmtree::detail {

class Beacon {
 public:
  static constexpr std::uint64_t kNoLog = UINT64_MAX;  ///< For `visible`: all writes go straight to the trees.

  explicit Beacon(Root& root) noexcept : root_(root) {}

  /// The writer has recovered, and has yet to change what the store holds or to reuse a block.
  void light(const Folder& folder, Generation generation, std::uint64_t visible) const {
    set_visible(visible);
    for (Word& last : root_.last_writes) last.store(visible != kNoLog ? visible : 0);
    if (const std::uint64_t changes = direct_changes(); !is_at_rest(changes)) {
      root_.direct_changes.store(changes + kEnded - changes % kEnded);
    }
    folder.show(generation);
    root_.super.reuses.store(std::uint64_t{generation} << 32);
  }
  /// Given the superblock's state and `reuses`: whether a writer that has come that far still lives.
  [[nodiscard]] static bool is_lit(const Folder& folder, std::uint64_t state, std::uint64_t reuses) {
    const auto generation = static_cast<Generation>(state);
    return (state & Superblock::kClosed) == 0 && reuses >> 32 == generation && folder.is_shown(generation);
  }

  /// The writer's generation, and below it how often it has made pointers unsafe to follow. All that a reader has
  /// reached from a root is sound if this is the same after as before.
  [[nodiscard]] std::uint64_t reuses() const noexcept { return root_.super.reuses.load(); }
  /// Before a freed block is written, a dropped tree is taken apart, or anything points into a new pool.
  void note_reuse() const noexcept {
    for (std::uint64_t before = reuses();
         !root_.super.reuses.compare_exchange(before, before >> 32 << 32 | static_cast<std::uint32_t>(before + 1));)
      before = reuses();
    thread_fence<std::memory_order_release>();
  }

  /// The writer has verified or written every node, so a reader need not verify any. It is told by a lock, since a
  /// lookup finds it out, and lookups write nothing to the store.
  static void show_verified(const Folder& folder, Generation generation) { folder.show(kVerified + generation); }
  [[nodiscard]] static bool is_verified(const Folder& folder, Generation generation) {
    return folder.is_shown(kVerified + generation);
  }

  /// The last record of the write log that readers may see. It ends a batch.
  [[nodiscard]] std::uint64_t visible() const noexcept { return root_.visible.load(); }
  void set_visible(std::uint64_t sequence) const noexcept { root_.visible.store(sequence); }
  /// A scan in another process takes the word's line, and a writer would wait to get it back.
  void prefetch_visible() const noexcept { prefetch_to_write(&root_.visible); }

  /// No later record of the log is a write to a key with this hash. Most gets so need not follow the log to its end,
  /// where they would take away the lines that the writer is filling.
  [[nodiscard]] std::uint64_t last_write_to(std::uint32_t hash) const noexcept { return last_write(hash).load(); }
  /// Before that record is visible.
  void note_write_to(std::uint32_t hash, std::uint64_t sequence) const noexcept { last_write(hash).store(sequence); }
  void prefetch_last_write(std::uint32_t hash) const noexcept { prefetch_to_write(&last_write(hash)); }

  /// Changes at each end of a change that passes by a write log.
  [[nodiscard]] std::uint64_t direct_changes() const noexcept { return root_.direct_changes.load(); }
  [[nodiscard]] static constexpr bool is_at_rest(std::uint64_t direct_changes) noexcept {
    return direct_changes % kEnded == 0;
  }
  /// One exists while such a change runs.
  class DirectChange {
   public:
    explicit DirectChange(const Beacon& beacon) noexcept : word_(beacon.root_.direct_changes) { word_.add(1); }
    DirectChange(const DirectChange&) = delete;
    DirectChange& operator=(const DirectChange&) = delete;
    ~DirectChange() { word_.add(kEnded - 1); }

   private:
    Word& word_;
  };

  /// Changes when a record that is in the log already has turned into an erase.
  [[nodiscard]] std::uint64_t revocations() const noexcept { return root_.revocations.load(); }
  void note_revocation() const noexcept { root_.revocations.add(1); }

 private:
  static constexpr std::uint64_t kVerified = bit(33);
  static constexpr std::uint64_t kEnded = std::uint64_t{1} << 24;  // Those that are running count one each.

  [[nodiscard]] Word& last_write(std::uint32_t hash) const noexcept {
    return root_.last_writes[hash * root_.last_writes.size() >> 32];
  }

  Root& root_;
};

}  // namespace pmtree::detail
