// Nodes are found in the chunk tables, so a broken link costs nothing, and then by the links of those, so a damaged
// table costs nothing either. Where one node's link does not lead to the next that was found, records are missing.
#include <algorithm>
#include <unordered_set>

#include "pmtree/detail/engine/index_engine.hpp"
#include "pmtree/detail/salvage/log_reader.hpp"
#include "pmtree/detail/salvage/node_reader.hpp"
#include "pmtree/detail/salvage/rescue.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kBatchBytes = std::size_t{256} << 10;

template <NodeLayout Layout>
class IndexRescue {
 public:
  IndexRescue(DamagedStore& source, const FoundIndex& found, IndexEngine<Layout>& copy, SalvageReport& report)
      : source_(source), found_(found), copy_(copy), report_(report), reader_(source, found.info.schema) {}

  void run(std::span<const Change> logged) {
    find_nodes();
    std::sort(nodes_.begin(), nodes_.end(), [](const Found& a, const Found& b) { return a.anchor < b.anchor; });
    if (nodes_.empty() || nodes_.front().prev != 0) note(nodes_.empty() ? 0 : nodes_.front().prev, kMissing);
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      const Found& node = nodes_[at];
      copy_node(node.ref);
      const Found* const following = at + 1 < nodes_.size() ? &nodes_[at + 1] : nullptr;
      if (node.next != (following != nullptr ? following->ref : 0))
        note(node.next != 0 ? node.next : node.ref, kMissing);
    }
    for (const Change& change : logged) add_logged(change);
    copy_.apply(batch_);
  }

 private:
  using OwnedKey = typename Layout::OwnedKey;

  struct Found {
    OwnedKey anchor;
    Ref ref;
    Ref prev;
    Ref next;
  };

  void find_nodes() {
    std::unordered_set<Ref> seen = {0};
    const auto consider = [&](Ref ref, const auto& belongs) {
      if (seen.contains(ref)) return;
      const auto* const node = reader_.load(ref);
      if (node == nullptr || node->dead() || !belongs(*node)) return;
      seen.insert(ref);
      nodes_.push_back({OwnedKey(Layout::anchor(*node)), ref, node->prev.load(), node->next.load()});
    };
    for (const Ref ref : found_.nodes) consider(ref, [](const DataNode&) { return true; });
    consider(source_.read<IndexRoot>(found_.info.root).head.load(), [&](const DataNode& node) {
      return node.prev.load() == 0 && node.owner() == owner_for(found_.info.root);
    });
    for (std::size_t at = 0; at < nodes_.size(); ++at) {  // NOLINT(modernize-loop-convert): it grows.
      const Ref own = nodes_[at].ref;
      consider(nodes_[at].next, [&](const DataNode& node) { return node.prev.load() == own; });
      consider(nodes_[at].prev, [&](const DataNode& node) { return node.next.load() == own; });
    }
  }

  void add(const Write<Layout>& write) {
    if (batch_.memory_bytes() >= kBatchBytes) {
      copy_.apply(batch_);
      batch_.clear();
    }
    batch_.add(write);
  }

  void add_logged(Change change) {
    if (!change.by_pointer) return add(to_write<Layout>(change));
    const std::optional<std::string> value = read_pointed_value(source_, change);
    if (value) return add(to_write<Layout>({change.key, *value}));
    const std::string key(change.key);
    report_.problems.push_back({source_.file_of(change.pointer().first) + ": the latest value of a key is damaged",
                                SalvageReport::KeySpan{key, key}, found_.info.name});
  }

  void copy_node(Ref ref) {
    if (reader_.load(ref) == nullptr) return note(ref, kMissing);
    struct Copied {
      OwnedKey key;  // Not the value, since a node's values may be gigabytes.
      Ref doubtful;
    };
    std::vector<Copied> records;
    const std::vector<Ref> damaged = reader_.read_records([&](const typename Layout::Record& record, Ref doubtful) {
      add({record});
      records.push_back({OwnedKey(record.key), doubtful});
    });
    std::sort(records.begin(), records.end(), [](const auto& a, const auto& b) { return a.key < b.key; });

    // A lost key, or a lost bit of the bitmap, may belong anywhere in its node.
    const auto note_node = [&] {
      for (const Ref block : damaged) note(block, kMissing);
      if (source_.is_doubtful(ref)) note(ref, kDoubtful);
    };
    note_node();
    for (const auto& record : records) {
      report_.doubtful_records += record.doubtful != 0 ? 1 : 0;
      note_node();
      if (record.doubtful != 0) note(record.doubtful, kDoubtful);
      pass(record.key);
    }
    note_node();
  }

  /// Records a problem between the last key passed and the next, or extends the same one if it reaches that far.
  void note(Ref where, std::string_view what) {
    const std::string text = source_.file_of(where) + ": " + std::string(what);
    const auto [latest, is_new] = latest_.try_emplace(text);
    if (is_new || latest->second.reaches < passed_) {
      latest->second.index = report_.problems.size();
      report_.problems.push_back({text, SalvageReport::KeySpan{last_key_, {}}, found_.info.name});
    }
    latest->second.reaches = passed_ + 1;
    report_.problems[latest->second.index].keys->last.reset();
  }

  void pass(const OwnedKey& key) {
    const std::size_t key_bytes = found_.info.schema.key_bytes;  // A word may be wider than the key.
    last_key_ = KeyBytes(key).view().substr(0, key_bytes != 0 ? key_bytes : std::string_view::npos);
    ++passed_;
    for (const auto& [text, latest] : latest_) {
      if (latest.reaches == passed_) report_.problems[latest.index].keys->last = last_key_;
    }
  }

  struct Latest {
    std::size_t index;      // In the report.
    std::uint64_t reaches;  // The number of its last key.
  };

  DamagedStore& source_;
  const FoundIndex& found_;
  IndexEngine<Layout>& copy_;
  SalvageReport& report_;
  NodeReader<Layout> reader_;
  std::vector<Found> nodes_;
  WriteList<Layout> batch_;
  std::map<std::string, Latest> latest_;  // By text.
  std::optional<std::string> last_key_;
  std::uint64_t passed_ = 0;
};

}  // namespace

void rescue_index(DamagedStore& source, const FoundIndex& found, std::span<const Change> logged, Table& copy,
                  SalvageReport& report) {
  with_layout(found.info.schema, [&]<class Layout>(Layout) {
    IndexRescue<Layout>(source, found, static_cast<IndexEngine<Layout>&>(copy), report).run(logged);
  });
}

}  // namespace pmtree::detail
