// What a store's trees stand on: a folder of pools, an allocator, a durability mode and the threads using them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/concurrency/epochs.hpp"
#include "pmtree/detail/concurrency/version_lock.hpp"
#include "pmtree/detail/concurrency/write_gate.hpp"
#include "pmtree/detail/platform/owning_ptr.hpp"
#include "pmtree/detail/storage/block.hpp"
#include "pmtree/detail/storage/health.hpp"
#include "pmtree/detail/storage/index_root.hpp"
#include "pmtree/detail/storage/persistence.hpp"
#include "pmtree/detail/storage/schema.hpp"
#include "pmtree/detail/storage/verified_blocks.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"

namespace pmtree::detail {

class CleanRegions;
class Heap;
class Holds;
class RedoLog;
class PoolSet;
class Scout;
class Sweep;

class Storage {
 public:
  /// The part of the root that the layers above lay out: 143 KiB, aligned to a page, all zero in a new store.
  static constexpr Ref kClientRoot = kBuiltInRoot;
  static constexpr std::size_t kClientRootBytes = std::size_t{143} << 10;

  /// Comes to trust the node in an allocated block, whichever tree's it is, or throws `corrupt`.
  using VerifyNode = void (*)(const Storage&, Ref, Layer);

  /// Opens or creates the files, upgrades an older format, and finishes any atomic update that a crash cut short. A new
  /// store is discarded at the next open unless its owner builds its root and calls `finish_creation`. `schema` is the
  /// built-in index's, or `none`.
  /// After a crash, `recover_files` makes the owner's own files durable before the store records its new mode.
  Storage(const std::filesystem::path& dir, const Schema& schema, const Options& options, Environment environment,
          void (*recover_files)(Storage&) = nullptr, VerifyNode verify_any = nullptr);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  /// Without `close`, this leaves the files as a crash would.
  ~Storage();

  [[nodiscard]] bool is_new() const noexcept { return is_new_; }
  void finish_creation();
  /// The first step of that, for an owner whose own file shall share the syncs of the rest.
  void name_first_pool();
  /// The second step, which syncs the folder. In a mode that syncs files, the next fence is the last.
  void write_marker();

  /// For a store that is only read, which has no use before this. It forgets all that it knew of the files, and shows
  /// them as they are now, or unless it is `beside_writer` as recovery would leave them. No other thread is using it.
  void reopen(bool beside_writer);

  /// Seals the store and marks it closed, unless it has failed. Nothing else may be running.
  void close();

  [[nodiscard]] const std::filesystem::path& path() const noexcept;
  [[nodiscard]] const Schema& built_in_schema() const noexcept { return built_in_schema_; }
  [[nodiscard]] const Environment& environment() const noexcept { return environment_; }
  [[nodiscard]] Generation generation() const noexcept { return generation_; }
  /// A random number, fixed at creation.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }

  [[nodiscard]] const AddressMap& addresses() const noexcept { return addresses_; }
  template <class T>
  [[nodiscard, gnu::always_inline]] T& at(Ref ref) const noexcept {
    return *addresses_.at<T>(ref);
  }

  /// The Ref of an address that lies in the block.
  [[nodiscard]] Ref ref_within(Ref block, const void* address) const noexcept {
    return block + static_cast<Ref>(static_cast<const char*>(address) - &at<char>(block));
  }
  /// The bytes from `ref` to the end of its chunk, or 0 unless it starts a line of one. Safe for any value of `ref`.
  [[nodiscard]] std::size_t room_at(Ref ref) const noexcept;

  [[nodiscard]] VerifiedBlocks& verified() const noexcept { return verified_; }
  /// Counts a lookup that had to ask whether its nodes are trusted, and now and then works at making that needless.
  /// The caller is pinned. Returns whether it is needless by now.
  [[nodiscard, gnu::always_inline]] bool note_checked_lookup(Participant& self) const noexcept {
    if (++self.checked_lookups >= environment_.lookups_per_sweep_step) [[unlikely]] {
      sweep(self);
    }
    return verified_.has_all_nodes();
  }
  /// Whether every change leaves its blocks with checksums.
  [[nodiscard]] bool keeps_checksums() const noexcept { return persistence_.syncs_files(); }
  /// Whether that has been so since the store was created.
  [[nodiscard]] bool has_all_checksums() const noexcept { return has_all_checksums_; }
  /// For a reader: whether the last writer was in a file mode, and has not closed the store. A write that it had yet to
  /// sync may not be shown until it has been.
  [[nodiscard]] bool was_syncing_files() const noexcept;
  [[nodiscard]] bool is_read_only() const noexcept { return read_only_; }

  [[nodiscard]] const Persistence& persistence() const noexcept { return persistence_; }
  /// Whether new blocks cost least when they are written in runs, by system calls: in the file modes, and in `process`
  /// on a disk.
  [[nodiscard]] bool writes_in_bulk() const noexcept;
  [[nodiscard]] Participants& participants() noexcept { return participants_; }
  [[nodiscard]] Epochs& epochs() noexcept { return epochs_; }
  [[nodiscard]] WriteGate& gate() noexcept { return gate_; }
  [[nodiscard]] Health& health() noexcept { return health_; }
  [[nodiscard]] PoolSet& pools() const noexcept { return *pools_; }
  [[nodiscard]] FileSync& files() const noexcept { return *files_; }
  [[nodiscard]] Heap& heap() const noexcept { return *heap_; }
  [[nodiscard]] Holds& holds() const noexcept { return *holds_; }
  [[nodiscard]] RedoLog& redo_log() const noexcept { return *redo_log_; }

  /// Says that the chunks around these places are soon to be touched, in this order. Their regions then share one sync,
  /// and the scout verifies them meanwhile.
  void prepare_to_change(std::vector<Ref> chunks);

  /// Locks the node in `block` if its version is still `seen`. Throws, holding nothing, if the store has failed or the
  /// node's chunk is damaged.
  [[nodiscard, gnu::always_inline]] bool try_lock(Ref block, VersionLock& lock, Version seen) {
    // Only a node's first lock in a generation can be the one that breaks its chunk's seal.
    Version held = seen.as_locked();
    if (seen.generation() != generation_) [[unlikely]] {
      touch(block);
      held = seen.as_locked(generation_);
    }
    if (!lock.try_lock(seen, held)) return false;
    persistence_.stored(&lock);
    if (health_.failed()) [[unlikely]] {
      refuse(lock, seen);
    }
    return true;
  }

  /// Once a sync has failed, any part of the holder's change may reach the device, and later than this word. Recovery
  /// looks for a torn change only under an abandoned lock, so that is how it is left.
  [[gnu::always_inline]] void unlock(VersionLock& lock, Version held) noexcept {
    if (health_.failed()) [[unlikely]] {
      lock.abandon(held);
    } else {
      lock.unlock(held);
    }
  }
  /// Whether a lock was left so. Nobody can lock it again in this run, so a node that is not torn can be read under it.
  [[nodiscard]] bool is_frozen(Version seen) const noexcept { return seen.abandoned(generation_) && health_.failed(); }
  [[nodiscard]] bool is_held(const VersionLock& lock) const noexcept {
    return lock.peek().locked() && lock.peek().generation() == generation_;
  }

  /// Throws `read_only` if it is.
  void require_write_access() const {
    if (read_only_) [[unlikely]] {
      fail_read_only();
    }
  }

  /// Throws `corrupt` if a chunk table is damaged.
  void verify_tables() const;
  /// Throws `corrupt` if anything that this run has not changed differs from its seal.
  void require_undamaged() const;

  /// The size of the block at `ref` if one is allocated there for `layer`, else 0. Safe for any value of `ref`.
  [[nodiscard]] std::size_t block_bytes(Ref ref, Layer layer) const noexcept;
  /// Throws `corrupt`, naming the file that `ref` lies in.
  [[noreturn]] void fail_at(Ref ref, std::string_view cause) const;

  /// The built-in index's number of entries, which the superblock keeps from a close to the next open.
  [[nodiscard]] std::optional<std::uint64_t>& built_in_entries() noexcept { return built_in_entries_; }

  /// Makes freed blocks available again, waiting for readers. The caller must not be pinned.
  void reclaim() noexcept;

  /// Writes everything out, in the modes that would otherwise leave that to `close`.
  void sync();

  /// Everything but `entries`, `fill` and `updater_lag`.
  [[nodiscard]] Stats stats() const;

  /// Whether the store was closed cleanly before this open.
  [[nodiscard]] bool sealed() const noexcept { return sealed_; }

 private:
  [[gnu::cold, gnu::noinline]] void refuse(VersionLock& lock, Version seen) const {
    lock.restore(seen);
    health_.require_writable();
  }
  [[noreturn]] void fail_read_only() const;
  void take_in_seals();
  void require_recoverable() const;
  void touch(Ref block) const;
  void sweep(Participant& self) const noexcept;
  void recover(std::uint64_t last_state, std::uint64_t state);
  void upgrade();
  void write_state(Site site, std::uint64_t state);

  // Read by every operation, and seldom written.
  Generation generation_ = 0;
  Environment environment_;
  Health health_;
  AddressMap addresses_;
  mutable VerifiedBlocks verified_;
  std::shared_ptr<Holds> holds_;
  OwningPtr<PoolSet> pools_;
  OwningPtr<FileSync> files_;
  Persistence persistence_;
  std::uint64_t id_;

  Participants participants_;
  Epochs epochs_{participants_};
  alignas(kLineBytes) WriteGate gate_{participants_};

  Schema built_in_schema_;
  bool is_new_;
  bool sealed_;
  bool needs_boot_;
  bool has_all_checksums_;
  bool read_only_;
  OwningPtr<CleanRegions> clean_regions_;
  OwningPtr<Heap> heap_;
  OwningPtr<RedoLog> redo_log_;
  OwningPtr<Sweep> sweep_;
  OwningPtr<Scout> scout_;
  std::optional<std::uint64_t> built_in_entries_;
};

/// Releases a lock that is already held.
class Unlocker {
 public:
  [[gnu::always_inline]] Unlocker(Storage& storage, VersionLock& lock) noexcept
      : storage_(storage), lock_(lock), held_(lock.peek()) {}
  Unlocker(const Unlocker&) = delete;
  Unlocker& operator=(const Unlocker&) = delete;
  [[gnu::always_inline]] ~Unlocker() { storage_.unlock(lock_, held_); }

 private:
  Storage& storage_;
  VersionLock& lock_;
  Version held_;
};

}  // namespace pmtree::detail
