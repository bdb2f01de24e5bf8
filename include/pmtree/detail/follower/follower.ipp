#include "pmtree/detail/follower/follower.hpp"

#include <utility>

#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

/// A change in progress can pass for damage once, if it ends just before the follower looks for it. So many in a row,
/// to a block that has never been found sound, cannot.
constexpr unsigned kTriesBesideWriter = 32;
/// A wait for a lock ends after so many rounds, to let the follower ask whether the writer lives.
constexpr unsigned kRoundsOfWaiting = 256;
/// A thread asks so seldom whether the writer has verified every node.
constexpr unsigned kReadsPerQuestion = 1024;

}  // namespace

Follower::Follower(Storage& storage, std::function<void()> detached)
    : storage_(storage),
      super_(storage.pools().root().super),
      beacon_(storage.pools().beacon()),
      log_(storage),
      detached_(std::move(detached)) {
  attach();
}

unsigned Follower::tries_before_damage() const noexcept { return beside_writer_ ? kTriesBesideWriter : 1; }

void Follower::suspend() noexcept {
  attachment_ = 0;
  writer_state_ = kNoWriter;
  storage_.epochs().await_readers();
}

void Follower::resume(Attachment attachment) noexcept {
  if (beside_writer_) writer_state_ = state_;
  attachment_ = attachment;
}

void Follower::attach() {
  suspend();
  detached_();
  writer_has_verified_ = false;
  const auto is_still_so = [&] { return shows_same_run(beacon_.reuses()); };
  do {
    log_.clear();
    state_ = super_.state.load();
    reuses_ = beacon_.reuses();
    beside_writer_ = Beacon::is_lit(storage_.pools().directory().folder(), state_, reuses_);
    fixed_bits_ = beside_writer_ ? UINT64_MAX << 32 : UINT64_MAX;
    try {
      storage_.reopen(beside_writer_);
      if (!beside_writer_) log_.load(is_still_so);
    } catch (const Error&) {
      if (is_still_so()) throw;
    }
  } while (!is_still_so());
  resume(++attachments_);
}

void Follower::prepare(Tries& tries) {
  reporting_memory(storage_.path(), [&] {
    const std::lock_guard guard(attaching_);
    PoolSet& pools = storage_.pools();
    const std::uint64_t reuses = beacon_.reuses();
    if (attachment_ == 0 || !shows_same_run(reuses) ||
        (beside_writer_ && !Beacon::is_lit(pools.directory().folder(), state_, reuses))) {
      tries.damaged = 0;
      return attach();
    }
    if (!beside_writer_ || !(pools.lacks_pools() || log_.is_revoked())) return;
    const Attachment same = attachment_;
    suspend();
    if (log_.is_revoked()) log_.clear();
    try {
      pools.open_missing();
    } catch (const Error&) {
      if (shows_same_run(beacon_.reuses())) throw;
    }
    resume(same);
  });
  tries.backoff.wait();
}

void Follower::note_failure(const Attempt& attempt, Tries& tries) const {
  try {
    throw;
  } catch (const Overtaken&) {
    ++tries.overtaken;
  } catch (const std::bad_alloc&) {
    fail_out_of_memory(storage_.path());
  } catch (const Error& error) {
    if (!attempt.is_valid() || storage_.pools().lacks_pools()) return static_cast<void>(++tries.overtaken);
    // A file that a live writer has just removed gives `io`.
    if (error.code() != Errc::corrupt && error.code() != Errc::io) throw;
    try {
      if (beside_writer_ && storage_.redo_log().is_half_applied()) return;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): that record was overtaken, or is damaged too.
    }
    if (tries.damaged++ >= tries_before_damage()) throw;
  }
}

bool Follower::hold(Attachment attachment, FunctionRef<void()> work) {
  const std::lock_guard guard(attaching_);
  const auto is_unchanged = [&] { return attachment_ == attachment && shows_same_run(beacon_.reuses()); };
  try {
    if (is_unchanged()) work();
  } catch (const Error&) {
    if (is_unchanged()) throw;
  }
  thread_fence<std::memory_order_acquire>();
  return is_unchanged();
}

bool Follower::Attempt::writer_has_verified() const {
  std::atomic<bool>& known = follower_.writer_has_verified_;
  if (!known && is_beside_writer() && storage().participants().self().checked_lookups++ % kReadsPerQuestion == 0 &&
      Beacon::is_verified(storage().pools().directory().folder(), storage().generation())) {
    known = true;
  }
  return known;
}

void Follower::Attempt::give_up() { throw Overtaken(); }

/// Another thread may be waiting to attach anew.
void Follower::Attempt::require_wanted() const {
  if (follower_.attachment_.load(std::memory_order_relaxed) == 0) give_up();
}

void Follower::Attempt::renew() {
  reuses_ = follower_.beacon_.reuses();
  if (!follower_.shows_same_run(reuses_)) give_up();
  require_wanted();
}

/// No sound read meets more nodes than the store has lines.
void Follower::Attempt::require_progress() const {
  require_valid();
  require_wanted();
  if (steps_ > storage().pools().file_bytes() / kLineBytes) fail_corrupt(storage().path(), "nodes form a ring");
}

Version Follower::Attempt::keep_waiting(const VersionLock& lock) const {
  Backoff backoff;
  for (unsigned round = 0; round < kRoundsOfWaiting; ++round, backoff.wait()) {
    const Version seen = lock.peek();
    if (!seen.locked() || !is_beside_writer() || seen.generation() != storage().generation()) return seen;
    require_valid();
  }
  give_up();
}

}  // namespace pmtree::detail
