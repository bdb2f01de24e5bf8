// How a store that is opened `read_only` keeps up with its files. It writes nothing and holds nothing, so a writer in
// another process may come, go, and reuse any block under it at any time.
//
// The follower is *attached* to one state of affairs: a closed store, a crashed one, or one run of a live writer. Every
// read is an *attempt*, which is safe on any bytes. It counts only if, at its end, the attachment still holds and the
// writer has reused no block (storage/beacon.hpp). Otherwise it is made again, and so is one that has met damage,
// until it is certain that the damage was no change in progress.
//
// Attempts run under this process's own pins, which let it wait for them before it attaches anew.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>

#include "pmtree/detail/concurrency/backoff.hpp"
#include "pmtree/detail/follower/log_tail.hpp"

namespace pmtree::detail {

class Follower {
 public:
  /// Ends an attempt that can no longer count.
  struct Overtaken : std::exception {};
  /// Numbers the attachments from 1.
  using Attachment = std::uint64_t;

  /// `detached` is called whenever an attachment has ended, before the next begins.
  Follower(Storage& storage, std::function<void()> detached);

  [[nodiscard]] Storage& storage() const noexcept { return storage_; }
  [[nodiscard]] const Beacon& beacon() const noexcept { return beacon_; }

  class Attempt;
  /// Calls `body(attempt)` until it returns. It must end with `require_valid`, unless it has read nothing.
  template <class F>
  auto read(const F& body);

  // A pinned thread may also read without an attempt, while the beacon shows what an earlier one has seen.

  /// Whether it is attached to a writer that has not closed the store.
  [[nodiscard, gnu::always_inline]] bool has_writer() const noexcept {
    return writer_state_.load() == super_.state.load();
  }
  [[nodiscard]] const LogTail& log() const noexcept { return log_; }

  /// Reads ask whether the writer lives only when they are held up. This asks at once.
  void notice_death() {
    Tries tries;
    prepare(tries);
  }

  /// Runs `work` on files that have no writer, and keeps this process's other threads from attaching anew meanwhile.
  /// Returns false if the attachment has ended before or during it.
  [[nodiscard]] bool hold(Attachment attachment, FunctionRef<void()> work);

 private:
  /// Its check bits are wrong, so no writer leaves this state.
  static constexpr std::uint64_t kNoWriter = with_check_bits(0) ^ bit(48);

  struct Tries {
    unsigned overtaken = 0;
    unsigned damaged = 0;  // Those that have met damage, with no sign of a change in progress.
    Backoff backoff;
  };

  [[nodiscard, gnu::always_inline]] bool shows_same_run(std::uint64_t reuses) const noexcept {
    return super_.state.load() == state_ && ((reuses ^ reuses_) & fixed_bits_) == 0;
  }
  /// Rethrows the exception that is being handled, unless another attempt is due.
  void note_failure(const Attempt& attempt, Tries& tries) const;
  /// Does whatever the next attempt needs. The caller is not pinned.
  void prepare(Tries& tries);
  void attach();
  /// Returns once no thread is reading.
  void suspend() noexcept;
  void resume(Attachment attachment) noexcept;
  [[nodiscard]] unsigned tries_before_damage() const noexcept;

  Storage& storage_;
  const Superblock& super_;
  const Beacon beacon_;

  // The rest of this group changes only while `attachment_` is 0 and no attempt is running.
  std::atomic<Attachment> attachment_ = 0;
  std::atomic<std::uint64_t> writer_state_ = kNoWriter;  // `state_`, while it is attached to a live writer.
  std::uint64_t state_ = 0;
  std::uint64_t reuses_ = 0;
  std::uint64_t fixed_bits_ = 0;  // Of `reuses_`.
  bool beside_writer_ = false;
  std::atomic<bool> writer_has_verified_ = false;  // Attempts may also set this.
  LogTail log_;

  std::mutex attaching_;
  Attachment attachments_ = 0;
  std::function<void()> detached_;
};

class Follower::Attempt {
 public:
  [[nodiscard]] Storage& storage() const noexcept { return follower_.storage_; }
  [[nodiscard]] LogTail& log() const noexcept { return follower_.log_; }
  [[nodiscard]] Attachment attachment() const noexcept { return attachment_; }
  [[nodiscard]] bool is_beside_writer() const noexcept { return follower_.beside_writer_; }
  /// Whether a live writer has verified every node. It may say so late, since asking takes a system call.
  [[nodiscard]] bool writer_has_verified() const;
  /// As the beacon showed it when the attempt began, or was renewed.
  [[nodiscard]] std::uint64_t reuses() const noexcept { return reuses_; }
  [[nodiscard]] bool follows_overtaken() const noexcept { return tries_.overtaken != 0; }
  /// Whether this is the last, which should go round damage where it can.
  [[nodiscard]] bool expects_damage() const noexcept {
    return tries_.damaged != 0 && tries_.damaged >= follower_.tries_before_damage();
  }

  /// Whether all that it has read so far is sound.
  [[nodiscard, gnu::always_inline]] bool is_valid() const noexcept {
    thread_fence<std::memory_order_acquire>();
    return follower_.beacon_.reuses() == reuses_ && follower_.super_.state.load() == follower_.state_;
  }
  [[gnu::always_inline]] void require_valid() const {
    if (!is_valid()) [[unlikely]] {
      give_up();
    }
  }
  [[noreturn]] static void give_up();
  /// Lets it go on though blocks have been reused, for a caller that has other means to tell which.
  void renew();

  /// Takes in the writes that a live writer has logged by now, or at least those to the keys with some hash.
  [[gnu::always_inline]] void catch_up(std::optional<std::uint32_t> hash = {}) const {
    if (!is_beside_writer()) return;
    if (!hash || log().is_behind(*hash)) log().catch_up();
    if (!log().is_empty() && log().is_revoked()) give_up();
  }

  /// Every loop over the store's pointers calls this, so that none is endless.
  [[gnu::always_inline]] void step() {
    if (++steps_ % 64 == 0) [[unlikely]] {
      require_progress();
    }
  }

  /// The lock's version, once no live writer holds it. It is odd if the lock was abandoned.
  [[nodiscard, gnu::always_inline]] Version await_unlock(const VersionLock& lock) const {
    const Version seen = lock.peek();
    return seen.locked() ? keep_waiting(lock) : seen;
  }

 private:
  friend Follower;

  [[gnu::always_inline]] Attempt(Follower& follower, const Tries& tries) noexcept
      : follower_(follower),
        tries_(tries),
        attachment_(follower.attachment_.load()),
        reuses_(follower.beacon_.reuses()) {}

  [[nodiscard, gnu::always_inline]] bool is_attached() const noexcept {
    return attachment_ != 0 && follower_.shows_same_run(reuses_);
  }
  void require_wanted() const;
  void require_progress() const;
  [[nodiscard]] Version keep_waiting(const VersionLock& lock) const;

  Follower& follower_;
  const Tries& tries_;
  const Attachment attachment_;
  std::uint64_t reuses_;
  std::uint64_t steps_ = 0;
};

template <class F>
[[gnu::always_inline]] inline auto Follower::read(const F& body) {
  Participant& self = storage_.participants().self();
  for (Tries tries;; prepare(tries)) {
    const Epochs::Pin pin(storage_.epochs(), storage_.participants(), self);
    Attempt attempt(*this, tries);
    if (!attempt.is_attached()) [[unlikely]] {
      continue;
    }
    try {
      return body(attempt);
    } catch (...) {
      note_failure(attempt, tries);
    }
  }
}

}  // namespace pmtree::detail
