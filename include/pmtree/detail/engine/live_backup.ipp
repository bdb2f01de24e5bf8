// A backup by a process that only reads. It can take no snapshot beside a writer, so it scans each index as that goes
// on changing, and collects the records that the writer logs meanwhile. Applying those to the copy leaves it as the
// store was after the last of them. That fails if a change has passed by the log, or the log has been overwritten too
// soon.
#include <map>
#include <utility>

#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/read_only_store.hpp"
#include "pmtree/detail/engine/rtree_write.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"
#include "pmtree/detail/storage/staged_copy.hpp"

namespace pmtree::detail {

/// One try.
class ReadOnlyStore::Backup {
 public:
  /// Ends it, and says what the writer has done.
  struct Disturbed : std::exception {
    explicit Disturbed(std::string_view own_cause) noexcept : cause(own_cause) {}
    std::string_view cause;
  };

  explicit Backup(ReadOnlyStore& source)
      : source_(source), beacon_(source.follower_.beacon()), cursor_(source.storage_) {
    source.follower_.notice_death();
    source.follower_.read([&](const Follower::Attempt& attempt) {
      attachment_ = attempt.attachment();
      beside_writer_ = attempt.is_beside_writer();
      direct_changes_ = beacon_.direct_changes();
      collected_ = beacon_.visible();
      with_checksums_ = attempt.storage().has_all_checksums() || attempt.storage().keeps_checksums();
    });
    if (beside_writer_ && collected_ == Beacon::kNoLog) throw Disturbed("has no write buffer, and so logs nothing");
    if (beside_writer_ && !Beacon::is_at_rest(direct_changes_)) throw Disturbed(kPassedBy);
  }

  void run(const std::filesystem::path& new_dir) {
    PoolSet& pools = source_.storage_.pools();
    StagedCopy staged(new_dir, pools.directory().folder(), pools.file_access(), source_.storage_.environment().probe);
    std::optional<StoreEngine> copy;
    try {
      if (!beside_writer_ && !source_.follower_.hold(attachment_, [&] { source_.storage_.require_undamaged(); }))
        collect();
      source_.store_.start_copy(copy, staged.path(), with_checksums_);
      collect();
      for (const IndexInfo& info : source_.list()) {
        if (source_.find(info.name) != info) throw Disturbed(kPassedBy);  // It throws if the root is damaged.
        copy_table(info, *copy->table(info.name, info.schema));
      }
      fetch_values();
    } catch (const Error& error) {
      if (error.code() == Errc::closed) throw Disturbed(kPassedBy);  // By a drop.
      throw;
    }
    for (auto& [owner, part] : parts_) apply(part, false);
    StoreEngine::finish_copy(copy, staged);
  }

 private:
  static constexpr std::string_view kPassedBy =
      "keeps making changes that pass by its log, such as bulk loads or huge batches";
  static constexpr std::string_view kTooFast = "writes faster than the copy can follow";
  static constexpr std::size_t kBatchBytes = std::size_t{1} << 20;
  static constexpr std::size_t kBytesForEachWrite = 160;  // Of a node in the map.

  struct Pending {
    enum class Kind : std::uint8_t { put, erase, by_hash } kind;
    std::string value;
    std::uint64_t hash;  // Of a value that the log only points to.
  };
  struct Part {
    std::shared_ptr<Table> source;
    Table* copy = nullptr;
    std::map<std::string, Pending, std::less<>> writes;
  };

  void collect() {
    bool is_open = false;
    const Sequence visible = source_.follower_.read([&](const Follower::Attempt& attempt) {
      if (attempt.attachment() != attachment_) throw Disturbed("keeps opening and closing the store");
      const Sequence now = beacon_.visible();
      if (beside_writer_ && beacon_.direct_changes() != direct_changes_) throw Disturbed(kPassedBy);
      is_open = beside_writer_ && collected_ < now && cursor_.open();  // The writer may be removing the file.
      return now;
    });
    for (; beside_writer_ && collected_ < visible; ++collected_) {
      if (is_open) room_.resize(WriteLog::most_record_bytes(cursor_.bytes().size()));
      const std::optional<Logged> write = is_open ? cursor_.read(collected_ + 1, room_) : std::nullopt;
      if (!write) throw Disturbed(kTooFast);
      const Change change = write->change();
      const auto [place, is_new] = parts_[change.owner].writes.try_emplace(std::string(change.key));
      bytes_ += (is_new ? kBytesForEachWrite + change.key.size() : 0) - place->second.value.size();
      place->second = change.by_pointer ? Pending{Pending::Kind::by_hash, {}, change.pointer().checksum}
                      : change.erase    ? Pending{Pending::Kind::erase, {}, 0}
                                        : Pending{Pending::Kind::put, std::string(change.value), 0};
      bytes_ += place->second.value.size();
      if (bytes_ > source_.store_.history()->budget())
        throw Disturbed("writes more than history_bytes during the copy");
    }
  }

  void copy_table(const IndexInfo& info, Table& copy) {
    Part& part = parts_[owner_for(info.root)];
    part.source = source_.table_for(info);
    part.copy = &copy;
    if (!info.schema.is_index()) {
      return static_cast<RTreeEngine&>(copy).bulk_load(
          static_cast<RTreeEngine&>(*part.source).search(spatial::Relation::intersects, nullptr));
    }
    with_layout(info.schema, [&]<class Layout>(Layout) {
      typename IndexEngine<Layout>::Loader loader(static_cast<IndexEngine<Layout>&>(copy));
      IndexScanner<Layout> scanner(static_cast<IndexEngine<Layout>&>(*part.source));
      auto page = scanner.seek({}, kSlots);
      std::size_t taken = 0;
      loader.add_all([&]() -> const typename Layout::Record* {
        if (taken != 0 && taken == page.size()) {
          collect();
          page = scanner.more(kSlots);
          taken = 0;
        }
        return taken < page.size() ? &page[taken++] : nullptr;
      });
      loader.finish();
    });
  }

  /// A value that the log points to may have been freed by now, but only if a later record replaces it.
  void fetch_values() {
    constexpr unsigned kMostRounds = 100;
    for (unsigned round = 0; round < kMostRounds; ++round) {
      collect();
      bool has_all = true;
      for (auto& [owner, part] : parts_) has_all = apply(part, true) && has_all;
      if (has_all) return;
    }
    throw Disturbed(kTooFast);
  }

  /// Writes to the copy either the values that are known by their hashes or the rest, and returns whether it could.
  bool apply(Part& part, bool by_hash) {
    if (part.writes.empty()) return true;
    if (part.copy == nullptr) throw Disturbed(kPassedBy);
    if (!part.copy->base().schema().is_index()) return by_hash || apply_to_rtree(part);
    return with_layout(part.copy->base().schema(), [&]<class Layout>(Layout) {
      auto& copy = static_cast<IndexEngine<Layout>&>(*part.copy);
      WriteList<Layout> batch;
      bool has_all = true;
      std::erase_if(part.writes, [&](const auto& named) {
        if (by_hash != (named.second.kind == Pending::Kind::by_hash)) return false;
        const bool is_added = add_to(batch, static_cast<IndexEngine<Layout>&>(*part.source), named.first, named.second);
        has_all = has_all && is_added;
        if (batch.memory_bytes() >= kBatchBytes) {
          copy.apply(batch);
          batch.clear();
        }
        return is_added;
      });
      copy.apply(batch);
      return has_all;
    });
  }

  static bool apply_to_rtree(Part& part) {
    auto& copy = static_cast<RTreeEngine&>(*part.copy);
    std::vector<RTreeWrite::Item> items;
    items.reserve(part.writes.size());
    for (const auto& [key, write] : part.writes)
      items.push_back({key, spatial::Recount::to(spatial::copies_in(write.value))});
    RTreeWrite write(copy, items);
    return submit_batch(copy.store(), {}, nullptr, {&write, 1}).has_value();
  }

  template <NodeLayout Layout>
  static bool add_to(WriteList<Layout>& batch, IndexEngine<Layout>& source, std::string_view bytes,
                     const Pending& write) {
    const typename Layout::Key key = Layout::key_from_bytes(bytes);
    if (write.kind != Pending::Kind::by_hash) {
      batch.add({{key, Layout::value_from_bytes(write.value)}, write.kind == Pending::Kind::erase});
      return true;
    }
    OwnedSink<Layout> sink;
    if (!source.get(key, sink)) return false;
    const typename Layout::OwnedValue value = sink.result();
    if (hash_bytes(value_bytes(value).data(), value_bytes(value).size()) != write.hash) return false;
    batch.add({{key, value}});
    return true;
  }

  ReadOnlyStore& source_;
  const Beacon& beacon_;
  Follower::Attachment attachment_ = 0;
  bool beside_writer_ = false;
  bool with_checksums_ = false;
  std::uint64_t direct_changes_ = 0;

  LogCursor cursor_;
  Sequence collected_ = 0;
  std::vector<std::byte> room_;
  std::map<Owner, Part> parts_;
  std::uint64_t bytes_ = 0;
};

void ReadOnlyStore::backup(const std::filesystem::path& new_dir) {
  constexpr unsigned kMostTries = 3;
  for (unsigned tried = 1;; ++tried) {
    try {
      return Backup(*this).run(new_dir);
    } catch (const Backup::Disturbed& disturbed) {
      if (tried < kMostTries) continue;
      fail(Errc::unsupported, storage_.path(),
           "no consistent copy can be made read_only, since the writer " + std::string(disturbed.cause),
           "call backup() in the writer's process, or wait until that has closed the store");
    }
  }
}

}  // namespace pmtree::detail
