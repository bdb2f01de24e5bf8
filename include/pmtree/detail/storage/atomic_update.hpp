// A failure-atomic change of structure: some words take new values, and some blocks are allocated or freed.
//
// Whatever nobody can reach yet (new blocks, free slots) is written directly. Changes to reachable words are held back,
// and committing then takes three fences:
//  1. `stage`: the direct writes become durable, with a redo record that lists every held-back step.
//  2. `apply`: the steps are stored, in place. The first to reach the media is the commit point.
//  3. `finish`: the steps become durable, and then the record is cleared.
// Recovery that finds a whole record, and any one of its steps in effect, knows that fence 1 was passed and redoes them
// all. Otherwise nothing has changed. That is why every step must alter its word, and why the caller must own those
// words, by a lock, until `finish` returns.
//
// One word and no blocks need no record: the word is its own commit point.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory_resource>
#include <optional>
#include <vector>

#include "pmtree/detail/storage/guarded_word.hpp"
#include "pmtree/detail/storage/keyed_list.hpp"
#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/storage/storage.hpp"

namespace pmtree::detail {

class AtomicUpdate {
 public:
  /// New blocks come from `numa_node`, or else from the node that the caller runs on.
  explicit AtomicUpdate(Storage& storage, std::optional<unsigned> numa_node = {})
      : storage_(storage), numa_node_(numa_node) {}
  AtomicUpdate(const AtomicUpdate&) = delete;
  AtomicUpdate& operator=(const AtomicUpdate&) = delete;
  /// Unless it was applied, nothing has changed.
  ~AtomicUpdate();

  [[nodiscard]] Storage& storage() const noexcept { return storage_; }
  /// Memory that lasts as long as the atomic update, and costs nothing while it is small.
  [[nodiscard]] std::pmr::memory_resource* scratch() noexcept { return &scratch_; }

  /// A new block of at least `bytes`, with any contents. Its first `written` bytes will be flushed.
  [[nodiscard]] Block allocate(Layer layer, std::size_t bytes, std::size_t written);
  [[nodiscard]] Block allocate(Layer layer, std::size_t bytes) { return allocate(layer, bytes, bytes); }
  /// So many whole chunks in a row, of the overflow layer. None if the heap has no such run.
  [[nodiscard]] std::optional<Ref> allocate_run(std::size_t chunks);
  /// Allocates a block that the caller has reserved and filled. Unless the update is applied, it stays the caller's.
  void adopt(Block block);
  [[nodiscard]] bool is_new(Ref block) const noexcept { return allocated_.find(block) != nullptr; }

  /// Readers may use the block until they unpin. Throws `corrupt` if it is not allocated to `layer`.
  /// `continues`: it holds more of the same value as the block freed last, and a Hold on the first covers it.
  void free(Ref block, Layer layer, bool continues = false);

  /// `word` lies in `block`, which may be new. Setting a word again allocates nothing and cannot fail.
  void set(Ref block, Word& word, std::uint64_t value);
  /// The value that the word will have.
  [[nodiscard]] std::uint64_t get(const Word& word) const noexcept;

  template <std::uint64_t Payload>
  void set(Ref block, GuardedWord<Payload>& word, std::uint64_t value) {
    set(block, word.raw, word.encode(storage_.ref_within(block, &word), value));
  }
  template <std::uint64_t Payload>
  [[nodiscard]] std::uint64_t get(const GuardedWord<Payload>& word) const noexcept {
    return get(word.raw) & Payload;
  }

  /// Stores at once into a word that nobody can reach yet, in a block that is not new. So does any later `set` of it.
  void set_unreachable(Site site, Ref block, Word& word, std::uint64_t value);
  /// Flushes a direct write into a block that is not new. What it wrote must not be `set` afterwards.
  void flush(Site site, const void* address, std::size_t bytes) noexcept;
  /// The caller has flushed such a write itself.
  void note_flush() noexcept { flushed_ = true; }

  /// The size of the redo record so far.
  [[nodiscard]] std::size_t record_words() const noexcept;

  /// Does all that can fail, short of a sync. Afterwards only words that are already set may be set again.
  void prepare();
  void stage();
  /// Optional, between `stage` and `apply`, in an update that allocates: commits it durably by an allocation alone.
  /// Readers may then see its words at once, with no lock to keep them waiting for `finish`.
  void commit_unseen();
  void apply() noexcept;
  /// A caller that stays pinned until this returns may say so, which lets the last fence overlap its next steps.
  void finish(const Epochs::Pin* pin = nullptr);

  void commit() {
    stage();
    apply();
    finish();
  }

 private:
  struct Allocation {
    std::uint64_t key;  // Its Ref.
    ChunkKind kind;
    std::size_t written;
    bool freed_again = false;
    bool adopted = false;
  };
  struct Change {
    std::uint64_t key;  // The word's address.
    Ref ref;
    std::uint64_t value;
    std::uint64_t before;
  };
  struct Unreachable {
    std::uint64_t key;  // The word's address.
    Site site;
  };

  void retire_freed() noexcept;
  void encode_steps() noexcept;
  void encode_table_sum() noexcept;
  [[nodiscard]] bool needs_record() const noexcept;

  Storage& storage_;
  std::optional<unsigned> numa_node_;
  std::array<std::byte, 8192> first_scratch_;
  std::pmr::monotonic_buffer_resource scratch_{first_scratch_.data(), first_scratch_.size()};
  KeyedList<Allocation> allocated_{&scratch_};
  KeyedList<Change> changes_{&scratch_};
  KeyedList<Unreachable> unreachable_{&scratch_};
  std::list<RetiredBlocks> freed_;  // Empty, or one element.
  std::pmr::vector<std::uint64_t> steps_{&scratch_};
  std::optional<RedoLog::Writer> writer_;
  bool frees_own_ = false;
  bool flushed_ = false;
  bool applied_ = false;
  bool has_retired_ = false;
};

}  // namespace pmtree::detail
