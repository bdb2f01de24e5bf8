#include "smo/updater.hpp"

#include <chrono>
#include <utility>

#include "concurrency/background.hpp"
#include "pmtree/detail/data/data_node.hpp"
#include "pmtree/error.hpp"
#include "search/art_editor.hpp"
#include "storage/heap.hpp"

namespace pmtree::detail {
namespace {

using namespace std::chrono_literals;

/// Within this size a record can be written even in a full store.
constexpr std::size_t kMostRecordWords = 8192;

/// Waking a thread would cost a writer more than its split did, so while there is work the updater polls.
constexpr unsigned kIdlePollsBeforeSleep = 100;

/// While a pool is being built there may be no idle processor, and then each poll would preempt a writer.
std::chrono::milliseconds poll_interval(const Store& store) noexcept {
  if (store.persistence().syncs_files()) return 10ms;
  return store.heap().is_growing_ahead() ? 4ms : 1ms;
}

}  // namespace

Updater::Updater(Store& store, SpellAnchor spell_anchor, Chore chore)
    : store_(store), spell_anchor_(spell_anchor), chore_(std::move(chore)), log_(store) {
  resume();
}

void Updater::wake() noexcept {
  if (!asleep_.load()) return;
  const std::lock_guard guard(sleeping_);
  if (!asleep_.exchange(false)) return;
  woken_.notify_one();
  try {
    if (!thread_.joinable()) thread_ = start_background([this](const std::stop_token& stop) { run(stop); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): without the thread, writers replay for themselves.
  }
}

void Updater::stop() noexcept {
  thread_ = {};
  asleep_ = false;
}

void Updater::resume() noexcept {
  asleep_ = store_.environment().background;
  if (log_.lag() != 0) wake();
}

void Updater::run(const std::stop_token& stop) noexcept {
  for (unsigned idle_polls = 0; !stop.stop_requested() && !store_.health().failed();) {
    idle_polls = chore_(stop) || log_.pending(0) != nullptr ? 0 : idle_polls + 1;
    if (idle_polls == 0) help();
    std::unique_lock lock(sleeping_);
    if (idle_polls < kIdlePollsBeforeSleep) {
      woken_.wait_for(lock, stop, poll_interval(store_), [] { return false; });
      continue;
    }
    asleep_.store(true);
    // Whoever has taken a number will call `wake` later, and whoever takes one now will find the flag.
    if (log_.lag() != 0) asleep_.store(false);
    woken_.wait(lock, stop, [&] { return !asleep_.load(); });
    idle_polls = 0;
  }
}

std::unique_lock<std::mutex> Updater::catch_up() {
  std::unique_lock lock(replaying_);
  replay();
  return lock;
}

void Updater::help() noexcept {
  const std::unique_lock lock(replaying_, std::try_to_lock);
  try {
    if (lock) replay();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

void Updater::replay() {
  try {
    // Bounded, so that busy writers cannot keep the caller here.
    for (const std::uint64_t target = log_.head() + log_.lag(); log_.head() < target && log_.pending(0) != nullptr;)
      replay_round();
  } catch (const Error& error) {
    if (error.code() == Errc::corrupt) store_.health().record_failure();
    throw;
  }
}

/// Replays as many entries as one transaction can retire.
void Updater::replay_round() {
  store_.health().require_writable();
  std::optional<Transaction> transaction(store_);
  const auto commit_and_renew = [&] {
    transaction->commit();
    transaction.emplace(store_);
  };

  std::size_t count = 0;
  std::size_t nodes = 0;
  for (const SmoEntry* entry = nullptr; (entry = log_.pending(count)) != nullptr; ++count) {
    const std::span<const Ref> logged = log_.nodes_of(*entry);
    nodes += logged.size() + 1;
    if (count != 0 && nodes > SmoEntry::kMostListed) break;
    // Syncs, and the changes of a whole batch, are worth sharing a record. Otherwise most changes need none.
    const bool share = store_.persistence().syncs_files() || logged.size() > entry->nodes.size();
    for (const Ref node : logged) {
      store_.persistence().reached(Moment::replaying);
      replay_node(*transaction, node);
      if (!share || transaction->record_words() > kMostRecordWords) commit_and_renew();
    }
  }

  if (transaction->record_words() + nodes > kMostRecordWords) commit_and_renew();
  for (std::size_t ahead = 0; ahead < count; ++ahead) {
    const SmoEntry& entry = *log_.pending(ahead);
    for (const Ref node : log_.nodes_of(entry)) {
      if ((node & SmoEntry::kDropped) != 0) transaction->free(node & ~SmoEntry::kDropped, Layer::data);
    }
    if ((entry.nodes[0] & SmoEntry::kList) != 0) transaction->free(entry.nodes[0] & ~SmoEntry::kList, Layer::log);
  }
  transaction->set(Store::kClientRoot, tree_root(store_).replayed, log_.pending(count - 1)->sequence.load());
  transaction->commit();
  log_.consume(count);
}

void Updater::replay_node(Transaction& transaction, Ref logged) const {
  const Ref node = logged & ~SmoEntry::kDropped;
  const std::string anchor = spell_anchor_(store_, node);
  ArtEditor art(transaction, kArtRoot);
  if (logged != node) {
    art.remove(anchor, node);
  } else {
    // The ART is only a hint: a node that it lacks costs its readers one step from the left.
    const bool indexed = art.insert(anchor, node);
    Word& flags = store_.at<DataNode>(node).flags;
    if (!indexed || flags.load() != 0) transaction.set(node, flags, indexed ? 0 : DataNode::kUnindexed);
  }
}

}  // namespace pmtree::detail
