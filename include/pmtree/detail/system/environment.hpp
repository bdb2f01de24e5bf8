// The one seam between a store and the world, through which tests watch it, starve it and crash it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace pmtree::detail {

/// Every place that flushes or fences. A test drops each in turn and expects the crash simulator to notice, so no two
/// calls share a site, unless one is the flush and the other its fence.
enum class Site : std::uint8_t {
  open_state,          ///< The new generation, and that the store is open.
  created_state,       ///< That creation has finished.
  close_chunk,         ///< Flush: the changed chunks, as their checksums saw them.
  close_table,         ///< Flush: a chunk table, with those checksums and its own.
  close_seals,         ///< The root and its checksum; its fence covers all the seals.
  close_state,         ///< That the store is closed.
  pool_count,          ///< A pool joins the store, or leaves it.
  new_block,           ///< Flush: the blocks that an atomic update allocated.
  redo_record,         ///< An atomic update's record; its fence covers everything that was staged.
  redo_spill,          ///< Flush: the part of a record that lies outside its lane.
  staged_word,         ///< Fence: what was staged for an atomic update of a single word.
  single_word,         ///< That word.
  applied_word,        ///< An atomic update's words; its fence covers the allocation bits too.
  applied_kind,        ///< Flush: the kind of a chunk that an atomic update allocated from.
  applied_block,       ///< Flush: an atomic update's allocation bits.
  redo_cleared,        ///< The end of an atomic update.
  recovered_word,      ///< The last word of a killed atomic update that had no record; its fence covers redone steps.
  recovered_lane,      ///< That recovery has cleared every lane.
  word_record,         ///< Flush: a record in a free slot of a word node.
  word_fingerprint,    ///< Flush: its fingerprint.
  packed_record,       ///< Flush: a record in a free slot of a packed node.
  packed_fingerprint,  ///< Flush: its fingerprint.
  slot_end,            ///< Flush: where its slot ends.
  node_commit,         ///< A node's bitmap and intent; its fence covers the record too.
  node_erase,          ///< A node's bitmap, less one slot.
  value_in_place,      ///< An eight-byte value.
  intent_dropped,      ///< A node's intent, before the value that it describes is overwritten.
  rewritten_node,      ///< Flush: a node's intent, before an atomic update changes its bitmap.
  abandoned_node,      ///< A node whose lock an earlier generation held.
  log_entry,           ///< Flush: the body of an SMO log entry.
  art_slot,            ///< Flush: a Node48's child, ahead of its index.

  spatial_growth,     ///< The boxes above an R-tree's new entry.
  spatial_record,     ///< Flush: that entry, in a free slot.
  spatial_insert,     ///< Its leaf's slots and intent; its fence covers the entry too.
  spatial_erase,      ///< A leaf's slots, less one.
  spatial_link,       ///< Flush: a parent's slot for a new node.
  spatial_abandoned,  ///< An R-tree node whose lock an earlier generation held.
  log_record,         ///< A record of the write log, where that is not synced as a file.
  unseen_commit,      ///< An allocation bit that commits an atomic update before any reader can see it.
  upgraded_header,    ///< The first pool's header, which now names the current format.
  dirty_region,       ///< That a region of a pool is about to change.
  large_value,        ///< Flush: the overflow block of a single put.
  count,
};

enum class FileOp : std::uint8_t {
  make_directory,
  create,
  allocate,
  format,
  map,
  write,
  sync,
  rename,
  sync_directory,
  punch
};

/// Moments inside a protocol at which a test may hold a thread up.
enum class Moment : std::uint8_t {
  locked,
  prepared,
  word_applied,
  committed,
  replaying,
  pausing,
  out_of_room,
  clearing,
  before_history  ///< A reader or a drain is about to look for old values.
};

/// Called from any thread. Without a probe, each call costs one predictable branch.
class Probe {
 public:
  virtual ~Probe() = default;

  /// A pool's whole file has been mapped under its final name, and is durable as it stands if it is new.
  virtual void mapped(const std::filesystem::path& /*file*/, std::span<std::byte> /*bytes*/) {}
  virtual void unmapping(std::span<std::byte> /*bytes*/) {}

  /// A word whose order within its cache line matters has been stored. Bulk copies are not reported.
  virtual void stored(const void* /*word*/) {}

  /// The caller is about to flush or fence, in any mode; returning false drops it. In `adr` these are the real
  /// instructions. On files a flush only marks its file, and a fence then syncs the marked files.
  virtual bool flushing(Site /*site*/, std::span<const std::byte> /*bytes*/) { return true; }
  virtual bool fencing(Site /*site*/) { return true; }

  /// A sync of these mapped bytes is about to start, or has succeeded. It covers what they held at the start.
  virtual void syncing(std::span<const std::byte> /*bytes*/) {}
  virtual void synced(std::span<const std::byte> /*bytes*/) {}
  /// The file's clean pages are about to be dropped from the cache.
  virtual void dropping_cache(const std::filesystem::path& /*file*/) {}

  /// Returns 0 to let the operation run, or the errno that it shall fail with. A rename gives its target.
  virtual int file_operation(FileOp /*operation*/, const std::filesystem::path& /*file*/) { return 0; }

  /// Returning false makes the heap report that it is full.
  virtual bool allocating(std::size_t /*bytes*/) { return true; }

  virtual void reached(Moment /*moment*/) {}
  /// The caller begins or ends work that any other thread could share, whatever locks the caller holds.
  virtual void dividing(bool /*begins*/) {}
};

/// The persistent memory that a file system lies on.
struct PmemDevice {
  std::uint64_t id = 0;  ///< Of its modules. It outlasts a reboot.
  /// How often they have lost power without saving the writes that they had accepted. 0 if they keep no count.
  std::uint64_t unsafe_shutdowns = 0;
  std::optional<unsigned> numa_node = {};
};

class File;
class Inode;

class Topology {
 public:
  virtual ~Topology() = default;

  /// The machine's own, from libnuma.
  static const Topology& system();

  /// One more than the highest number. Some below it may be no node's.
  [[nodiscard]] virtual unsigned node_count() const noexcept = 0;
  /// How many of the nodes that can run a thread have a lower number.
  [[nodiscard]] virtual unsigned rank_of(unsigned node) const noexcept { return node; }
  /// Whether the devices under the store with this first pool matter. Through the page cache, they do not.
  [[nodiscard]] virtual bool maps_pmem(const File& /*first_pool*/) const noexcept { return false; }
  [[nodiscard]] virtual std::optional<PmemDevice> pmem_under(const Inode& /*inode*/) const { return std::nullopt; }
  /// The node that the calling thread runs on.
  [[nodiscard]] virtual unsigned current_node() const noexcept = 0;
  /// Asks that the pages behind a mapping come from `node`. It is only a wish.
  virtual void prefer(std::span<std::byte> /*bytes*/, unsigned /*node*/) const noexcept {}
};

struct Environment {
  Probe* probe = nullptr;
  const Topology* topology = nullptr;  ///< Null: the machine's.
  std::string boot_id = {};            ///< Empty: the kernel's.
  bool background = true;              ///< Off: no thread outlives a call, and writers grow the store and replay logs.
  bool help_updater = true;            ///< Off: writers replay only when their log is full.
  bool split_early = true;             ///< Off: only the writer that finds a node full splits it.
  bool huge_pages = true;
  unsigned pass_threads = 0;  ///< That share a pass over the whole store. 0 is one for each core, up to eight.
  bool assume_dax = false;    ///< Treats ordinary files as persistent memory.
  std::size_t sync_ahead_bytes = std::size_t{2} << 20;   ///< A bulk write asks for a sync after each so many.
  std::size_t bulk_step_bytes = std::size_t{256} << 10;  ///< How much of a bulk load each atomic update takes.
  std::size_t buffer_range_entries = 256;                ///< At which a buffer splits.
  bool multiple_split = true;                            ///< Off: buffers always split in two.
  bool expects_rivals = false;             ///< A writer always gets a hint before it takes the write log's lock.
  std::size_t replay_part_changes = 64;    ///< About how many a part of a divided replay has.
  std::size_t replay_record_words = 8192;  ///< Within this size its records can be written even in a full store.
  std::uint32_t root_lane_threads = 32;    ///< Threads with a lower number may have their lanes in the root.
  std::size_t drain_leaves = 0;            ///< How many nodes a drain step may reach; 0 is as the mode suggests.
  std::size_t compaction_nodes = 0;        ///< The same for a step of a compaction.
  /// About how many writes a drain gathers at a time. It bounds the DRAM that small records take.
  std::size_t drain_group_writes = 200'000;
  /// Ascending writes are gathered in pieces that stay in the processor's cache until they have been merged.
  std::size_t drain_piece_bytes = std::size_t{256} << 10;
  std::uint64_t stream_bytes = std::uint64_t{8} << 20;  ///< At which a set of ascending writes is drained.
  /// The redo record at which a drop commits what it has freed. With the largest value, it fits the store's reserve.
  std::size_t free_step_words = 960;
  std::uint64_t first_pool_bytes = std::uint64_t{16} << 20;
  std::uint64_t largest_pool_bytes = std::uint64_t{8} << 30;
  std::uint64_t dirty_step_bytes = std::uint64_t{16} << 20;  ///< As `CleanRegions` describes it.
  /// As `Sweep` describes it. A step costs about as much as it would save so many lookups.
  std::uint32_t lookups_per_sweep_step = 256;
  /// In 16 MiB of a pool, before their results are kept. That is about one for each node there.
  std::uint32_t sorts_before_caching = 8192;
  std::uint64_t writes_before_backlog = 8192;  ///< Single ones in a row. Opening and closing it each pause all writers.
  std::uint64_t history_before_backlog = std::uint64_t{1} << 20;  ///< Bytes. Smaller undo trees stay in the cache.
  std::uint64_t backlog_round_bytes = std::uint64_t{64} << 10;    ///< At which its thread is woken.
  std::uint64_t changes_before_copy = 5000;  ///< Keys of one index, before a snapshot can get a copy of it.
  /// A smaller `history_bytes` is taken as a wish for little DRAM, and gets no copies.
  std::uint64_t least_budget_for_copies = std::uint64_t{64} << 20;
  std::uint64_t most_entry_bytes = 0;  ///< Of an R-tree's entries that one call holds. 0 is a third of the memory.
  bool sparse_on_tmpfs = false;        ///< Pools there have holes as on a disk, which is safe only while it has room.
  std::chrono::milliseconds trim_interval{5000};  ///< How long free space lies unused before a disk gets it back.
};

/// Tells the probe, for as long as it exists.
class DivisibleWork {
 public:
  explicit DivisibleWork(const Environment& environment) : probe_(environment.probe) {
    if (probe_ != nullptr) probe_->dividing(true);
  }
  DivisibleWork(const DivisibleWork&) = delete;
  DivisibleWork& operator=(const DivisibleWork&) = delete;
  ~DivisibleWork() {
    if (probe_ != nullptr) probe_->dividing(false);
  }

 private:
  Probe* probe_;
};

}  // namespace pmtree::detail
