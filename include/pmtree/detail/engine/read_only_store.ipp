#include "pmtree/detail/engine/read_only_store.hpp"

#include <algorithm>

#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/follower/followed_scanner.hpp"
#include "pmtree/detail/storage/audit.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"

namespace pmtree::detail {

ReadOnlyStore::ReadOnlyStore(StoreEngine& store)
    : store_(store),
      storage_(store.storage()),
      follower_(storage_, [history = store.history()] { history->snapshots().expire_up_to(UINT64_MAX); }),
      catalogue_(follower_, read_index_info(storage_, kCatalogueRoot)) {}

bool ReadOnlyStore::has_catalogue() {
  return follower_.read([&](const Follower::Attempt& attempt) {
    const IndexRoot& root = catalogue_.root().enter(storage_);
    const bool is_used = !store_.catalogue_.is_unused();
    catalogue_.root().leave(attempt, root);
    return is_used;
  });
}

IndexInfo ReadOnlyStore::decode(std::string_view name, std::string_view bytes) const {
  std::optional<IndexInfo> info = IndexInfo::decode(bytes);
  if (!info || info->name != name) fail_corrupt(storage_.path(), "the catalogue of indexes is damaged");
  return std::move(*info);
}

bool ReadOnlyStore::verify(const IndexInfo& info) {
  const FollowedRoot root(info);
  try {
    follower_.read([&](const Follower::Attempt& attempt) { root.leave(attempt, root.enter(storage_)); });
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::closed) throw;
    return false;
  }
}

std::optional<IndexInfo> ReadOnlyStore::find(std::string_view name) {
  if (std::optional<IndexInfo> own = name.empty() ? store_.catalogue_.built_in() : std::nullopt; own && verify(*own)) {
    return own;
  }
  // A writer takes the name away and marks the root under one lock. So if the name stays, the root is damaged.
  for (std::optional<IndexInfo> last; has_catalogue();) {
    std::string bytes;
    const auto room = [&](std::size_t size) {
      bytes.resize(size);
      return bytes.data();
    };
    if (!catalogue_.get(name, room)) break;
    IndexInfo info = decode(name, bytes);
    if (verify(info)) return info;
    if (last == info) fail_corrupt(storage_.path(), "the root of an index is damaged");
    last = std::move(info);
  }
  return std::nullopt;
}

std::vector<IndexInfo> ReadOnlyStore::list() {
  std::vector<IndexInfo> all;
  if (std::optional<IndexInfo> own = store_.catalogue_.built_in()) all.push_back(std::move(*own));
  if (!has_catalogue()) return all;
  FollowedScanner<PackedLayout> scanner(catalogue_, Reading::records);
  for (auto page = scanner.seek({}, kSlots); !page.empty(); page = scanner.more(kSlots)) {
    for (const PackedLayout::Record& record : page) {
      if (record.key.empty()) all.clear();  // The built-in index has been dropped meanwhile.
      all.push_back(decode(record.key, record.value));
    }
  }
  return all;
}

std::shared_ptr<Table> ReadOnlyStore::table_for(const IndexInfo& info) {
  const std::lock_guard guard(opening_);
  Open& open = open_[info.root];
  if (open.table != nullptr && open.info.birth > info.birth) {  // It was dropped since the caller learned of it.
    std::shared_ptr<Table> dropped = store_.make_table(info);
    dropped->mark_closed();
    return dropped;
  }
  if (open.table == nullptr || open.info != info) {
    std::shared_ptr<Table> table = store_.make_table(info);
    if (open.table != nullptr) open.table->mark_closed();
    open = {info, std::move(table)};
  }
  return open.table;
}

ReadOnlyStore::~ReadOnlyStore() {
  for (const auto& [root, open] : open_) {
    if (open.table != nullptr) open.table->mark_closed();
  }
}

std::optional<std::uint64_t> ReadOnlyStore::size_of(Table& table) {
  try {
    return count(table);
  } catch (const Error& error) {
    if (error.code() != Errc::closed) throw;
    return std::nullopt;
  }
}

/// Only a close records the number. A count holds for as long as there is no writer.
std::uint64_t ReadOnlyStore::count(Table& table) {
  const Ref root = table.base().root_ref();
  const Open open = [&] {
    const std::lock_guard guard(opening_);
    return open_.at(root);
  }();
  if (open.table.get() != &table) fail_closed();
  const FollowedRoot followed(open.info);
  Follower::Attachment attachment = 0;
  const std::optional<std::uint64_t> known = follower_.read([&](const Follower::Attempt& attempt) {
    const IndexRoot& words = followed.enter(storage_);
    attachment = attempt.is_beside_writer() ? 0 : attempt.attachment();
    std::optional<std::uint64_t> entries;
    if (storage_.sealed() && attempt.log().is_empty()) entries = store_.catalogue_.recorded_entries(root);
    if (attachment != 0 && attachment == open.counted_in) entries = open.entries;
    followed.leave(attempt, words);
    return entries;
  });
  if (known) return *known;
  const std::uint64_t entries = table.count_followed();
  const std::lock_guard guard(opening_);
  if (Open& own = open_.at(root); own.table.get() == &table) {
    own.counted_in = attachment;
    own.entries = entries;
  }
  return entries;
}

Stats ReadOnlyStore::stats() {
  return follower_.read([&](const Follower::Attempt& attempt) {
    if (storage_.pools().lacks_pools()) attempt.give_up();
    if (!attempt.is_beside_writer()) storage_.verify_tables();
    attempt.catch_up();
    Stats stats = storage_.stats();
    const auto& log = storage_.at<LogRoot>(kLogRoot);
    stats.file_bytes += log.id.load() != 0 ? log.file_bytes.load() : 0;
    stats.buffer_bytes = stats.log_bytes = attempt.log().used_bytes();
    if (!attempt.is_beside_writer()) attempt.require_valid();  // Beside one, these are estimates anyway.
    return stats;
  });
}

void ReadOnlyStore::fail_beside_writer(std::string_view what) const {
  fail(Errc::unsupported, storage_.path(), std::string(what) + " cannot be had read_only beside a writer",
       "ask the writer's process for it, or use a backup, or wait until the writer has closed the store");
}

Follower::Attachment ReadOnlyStore::require_no_writer(std::string_view what) {
  follower_.notice_death();
  const Follower::Attachment attachment = follower_.read(
      [](const Follower::Attempt& attempt) { return attempt.is_beside_writer() ? 0 : attempt.attachment(); });
  if (attachment == 0) fail_beside_writer(what);
  return attachment;
}

/// What the next writer will finish.
void ReadOnlyStore::excuse_unfinished_work(Audit& audit) {
  const TreeRoot& root = tree_root(storage_);
  if (root.dropped.load() != 0 ||
      (root.built_in.dropped() && (root.built_in.head.load() | root.built_in.art.load()) != 0)) {
    audit.excuse_leaks();
  }
  const SmoLog& log = store_.forest_.updater().log();
  log.audit(audit);
  for (const SmoEntry* const entry : log.unreplayed()) {
    if (const Ref first = entry->nodes[0]; (first & SmoEntry::kList) != 0) {
      static_cast<void>(audit.claim(Storage::kClientRoot, first & ~SmoEntry::kList, Layer::log, 0));
    }
    for (const Ref logged : log.nodes_of(*entry)) {
      const Ref node = logged & ~SmoEntry::kDropped;
      const bool is_node = logged != node ? audit.claim(Storage::kClientRoot, node, Layer::data, 0) != 0
                                          : storage_.block_bytes(node, Layer::data) != 0;
      if (is_node) audit.excuse_node(node);
    }
  }
}

void ReadOnlyStore::audit_index(Audit& audit, const IndexInfo& info) {
  const std::optional<std::uint64_t> entries = store_.catalogue_.open_root(info);
  const std::shared_ptr<Table> table = store_.make_table(info);
  if (entries && storage_.sealed()) table->base().entries().set(*entries);
  table->audit(audit);
}

CheckReport ReadOnlyStore::check() {
  constexpr std::string_view kWhat = "a check";
  const Follower::Attachment attachment = require_no_writer(kWhat);
  std::vector<Error> damage;
  std::vector<IndexInfo> indexes;
  noting_damage(damage, [&] { indexes = list(); });
  CheckReport report;
  const bool was_alone = follower_.hold(attachment, [&] {
    Audit audit(storage_);
    report = audit.run([&] {
      noting_damage(damage, [&] { excuse_unfinished_work(audit); });
      store_.catalogue_.audit(audit, indexes);
      for (const IndexInfo& info : indexes) noting_damage(damage, [&] { audit_index(audit, info); });
      for (const Error& error : damage) audit.problem(error);
    });
  });
  if (!was_alone) fail_beside_writer(kWhat);
  return report;
}

}  // namespace pmtree::detail
