// Every flush and fence goes through here. Open, close, `sync()` and the write log also sync whole files.
//
// Protocols assume only this. Until a range has been flushed and the same thread has then fenced, each of its cache
// lines may be durable in any state that it has been in: old, new, or with a prefix of its stores. Lines are
// independent of each other. A disk's sectors are larger than lines and give no less, so one protocol serves every
// mode.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "pmtree/detail/platform/assert.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "pmtree/detail/platform/racy.hpp"
#include "pmtree/detail/system/environment.hpp"
#include "pmtree/options.hpp"

namespace pmtree::detail {

class FileSync;

class Persistence {
 public:
  /// Under eADR a larger block is written back at once, since eviction would send its lines to the media one by one
  /// and out of order.
  static constexpr std::size_t kEagerBytes = kMediaBytes;

  /// `mode` is not `automatic`.
  Persistence(Durability mode, FileSync& files, Probe* probe) noexcept
      : mode_(mode),
        plain_adr_(mode == Durability::adr && probe == nullptr),
        write_back_(best_write_back()),
        probe_(probe),
        files_(files) {}

  [[nodiscard]] Durability mode() const noexcept { return mode_; }

  /// Whether a fence is a file sync, and so worth sharing among many changes.
  [[nodiscard]] bool syncs_files() const noexcept { return mode_ == Durability::sync || mode_ == Durability::deferred; }

  /// Whether stores between two fences can become durable out of order.
  [[nodiscard]] bool reorders() const noexcept { return mode_ != Durability::eadr && mode_ != Durability::process; }

  /// Stores a word after every earlier store of this thread.
  void store(Word& word, std::uint64_t value) const noexcept {
    PMTREE_ASSERT(may_change(&word), "a chunk's seal is verified before the chunk is changed");
    word.store(value);
    stored(&word);
  }

  /// Reports a word that was changed by other means.
  void stored(const void* word) const noexcept {
    compiler_fence();
    if (probe_ != nullptr) [[unlikely]] {
      probe_->stored(word);
    }
  }

  void flush(Site site, const void* address, std::size_t bytes) const noexcept {
    PMTREE_ASSERT(may_change(address), "a chunk's seal is verified before the chunk is changed");
    if (plain_adr_) {
      write_back(write_back_, address, bytes);
    } else {
      flush_in_general(site, address, bytes);
    }
  }

  /// Writes both parts into a new block, and flushes them. `head` is shorter than a line, and the two together are
  /// longer. The rest of the last line may be overwritten.
  void fill(Site site, char* block, std::string_view head, std::string_view rest) const noexcept;

  /// Makes what this thread has flushed durable. Throws `io` if a sync fails, or ever has.
  void fence(Site site) const {
    if (plain_adr_) {
      drain_write_backs();
    } else {
      fence_in_general(site);
    }
  }

  void persist(Site site, const void* address, std::size_t bytes) const {
    flush(site, address, bytes);
    fence(site);
  }

  void reached(Moment moment) const noexcept {
    if (probe_ != nullptr) [[unlikely]] {
      probe_->reached(moment);
    }
  }

 private:
  [[nodiscard]] bool may_change(const void* address) const noexcept;
  void flush_in_general(Site site, const void* address, std::size_t bytes) const noexcept;
  void fence_in_general(Site site) const;

  Durability mode_;
  bool plain_adr_;
  WriteBack write_back_;
  Probe* probe_;
  FileSync& files_;
};

}  // namespace pmtree::detail
