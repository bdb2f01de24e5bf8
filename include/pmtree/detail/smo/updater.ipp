#include "pmtree/detail/smo/updater.hpp"

#include <chrono>
#include <utility>

#include "pmtree/detail/concurrency/background.hpp"
#include "pmtree/detail/data/data_node.hpp"
#include "pmtree/detail/search/art_editor.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

using namespace std::chrono_literals;

/// Within this size a record can be written even in a full store.
constexpr std::size_t kMostRecordWords = 8192;

/// Where fences are cheap, a record is kept within its lane. The change that passes this adds a dozen words at most.
constexpr std::size_t kLaneRecordWords = 46;

/// Waking a thread would cost a writer more than its split did, so while there is work the updater polls.
constexpr unsigned kIdlePollsBeforeSleep = 100;

/// While a pool is being built there may be no idle processor, and then each poll would preempt a writer.
std::chrono::milliseconds poll_interval(const Storage& storage) noexcept {
  if (storage.persistence().syncs_files()) return 10ms;
  return storage.heap().is_growing_ahead() ? 4ms : 1ms;
}

}  // namespace

Updater::Updater(Storage& storage, PlaceOf place_of, IdleTask idle_task)
    : storage_(storage), place_of_(place_of), idle_task_(std::move(idle_task)), log_(storage) {}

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

void Updater::start() noexcept {
  asleep_ = storage_.environment().background;
  if (log_.lag() != 0) wake();
}

void Updater::run(const std::stop_token& stop) noexcept {
  for (unsigned idle_polls = 0; !stop.stop_requested() && !storage_.health().failed();) {
    idle_polls = idle_task_(stop) || log_.pending(0) != nullptr ? 0 : idle_polls + 1;
    if (idle_polls == 0) help();
    std::unique_lock lock(sleeping_);
    if (idle_polls < kIdlePollsBeforeSleep) {
      woken_.wait_for(lock, stop, poll_interval(storage_), [] { return false; });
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
  // Bounded, so that busy writers cannot keep the caller here.
  for (const std::uint64_t target = log_.head() + log_.lag(); log_.head() < target && log_.pending(0) != nullptr;)
    replay_round();
}

/// Replays as many entries as one atomic update can retire.
void Updater::replay_round() {
  storage_.health().require_writable();
  std::optional<AtomicUpdate> update(storage_);
  const auto commit_and_renew = [&] {
    update->commit();
    update.emplace(storage_);
  };

  std::size_t count = 0;
  std::size_t nodes = 0;
  for (const SmoEntry* entry = nullptr; (entry = log_.pending(count)) != nullptr; ++count) {
    const std::span<const Ref> logged = log_.nodes_of(*entry);
    nodes += logged.size() + 1;
    if (count != 0 && nodes > SmoEntry::kMostListed) break;
    // Syncs, and the changes of a whole batch, are worth a long record.
    const bool is_long = storage_.persistence().syncs_files() || logged.size() > entry->nodes.size();
    for (const Ref node : logged) {
      storage_.persistence().reached(Moment::replaying);
      replay_node(*update, node);
      if (update->record_words() > (is_long ? kMostRecordWords : kLaneRecordWords)) commit_and_renew();
    }
  }

  if (!storage_.persistence().syncs_files() || update->record_words() + nodes > kMostRecordWords) commit_and_renew();
  for (std::size_t ahead = 0; ahead < count; ++ahead) {
    const SmoEntry& entry = *log_.pending(ahead);
    for (const Ref node : log_.nodes_of(entry)) {
      if ((node & SmoEntry::kDropped) != 0) update->free(node & ~SmoEntry::kDropped, Layer::data);
    }
    if ((entry.nodes[0] & SmoEntry::kList) != 0) update->free(entry.nodes[0] & ~SmoEntry::kList, Layer::log);
  }
  update->set(Storage::kClientRoot, tree_root(storage_).replayed, log_.pending(count - 1)->sequence.load());
  update->commit();
  log_.consume(count);
}

void Updater::replay_node(AtomicUpdate& update, Ref logged) const {
  const Ref node = logged & ~SmoEntry::kDropped;
  const auto [index_root, anchor] = place_of_(storage_, node);
  ArtEditor art(update, art_word(index_root));
  if (logged != node) {
    // Damage to a number can bring back an old entry, whose block may hold another node by now.
    if (!storage_.at<DataNode>(node).dead()) storage_.fail_at(node, "the log of structural changes is damaged");
    art.remove(anchor, node);
  } else {
    // The ART is only a hint: a node that it lacks costs its readers one step from the left.
    const bool indexed = art.insert(anchor, node);
    auto& data = storage_.at<DataNode>(node);
    if (!indexed || data.unindexed()) update.set(node, data.flags, data.owner() | (indexed ? 0 : DataNode::kUnindexed));
  }
}

}  // namespace pmtree::detail
