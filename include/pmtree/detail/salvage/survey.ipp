// An index is known from its root's block or from the catalogue, so either may be lost. Each of the two is found
// through the chunk tables and through pointers.
#include "pmtree/detail/salvage/survey.hpp"

#include <algorithm>
#include <set>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/data/word_layout.hpp"
#include "pmtree/detail/salvage/node_owners.hpp"
#include "pmtree/detail/salvage/node_reader.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kMostInfoBytes = 8192;
constexpr std::size_t kNodesToSample = 64;

class Survey {
 public:
  explicit Survey(DamagedStore& source) : source_(source), owners_(source) {}

  std::map<std::string, FoundIndex> run() {
    owners_.claim_list(kCatalogueRoot);
    read_catalogue();
    for (const Block& block : source_.blocks(Layer::catalogue)) read_root(block.ref);
    // Last, since another of its name shows that it was dropped, even if the mark is lost.
    if (!source_.built_in_schema().is_none() && !found_.contains(""))
      add({"", source_.built_in_schema(), kBuiltInRoot});
    for (const auto& [name, index] : found_) {
      if (index.info.schema.is_index()) owners_.claim_list(index.info.root);
    }

    std::map<Ref, std::vector<Ref>> by_root = owners_.by_root();
    if (!source_.store_id() && source_.built_in_schema().is_none()) require_no_built_in(by_root.contains(kBuiltInRoot));
    for (const auto& [root, nodes] : by_root) {
      if (root != 0 && root != kBuiltInRoot && root != kCatalogueRoot) read_root(root);
    }
    for (const Ref root : lost_) adopt(root, by_root[root]);
    for (auto& [name, index] : found_) index.nodes = std::move(by_root[index.info.root]);
    return std::move(found_);
  }

 private:
  /// Only the headers have the built-in index's types.
  void require_no_built_in(bool has_nodes) {
    if (!found_.empty() && (!has_nodes || found_.contains("") || source_.read<IndexRoot>(kBuiltInRoot).dropped()))
      return;
    source_.fail_types_unknown();
  }

  void add(const IndexInfo& info) {
    if (!known_.insert(info.root).second || source_.read<IndexRoot>(info.root).dropped()) return;
    if (!found_.try_emplace(info.name, FoundIndex{info}).second) {
      source_.problem(info.root, "an index has the name of another, and was left out");
    }
  }

  void read_root(Ref root) {
    if (known_.contains(root)) return;
    std::string bytes(kMostInfoBytes, '\0');
    source_.read(root + sizeof(IndexRoot), std::as_writable_bytes(std::span(bytes)));
    if (const std::optional<IndexInfo> info = IndexInfo::decode(bytes); info && info->root == root) return add(*info);
    known_.insert(root);
    if (!source_.read<IndexRoot>(root).dropped()) lost_.push_back(root);
  }

  template <NodeLayout Layout>
  [[nodiscard]] std::size_t count_sound_records(const IndexInfo& info, std::span<const Ref> nodes) {
    NodeReader<Layout> reader(source_, info.schema);
    std::size_t count = 0;
    for (const Ref ref : nodes.first(std::min(nodes.size(), kNodesToSample))) {
      if (reader.load(ref) != nullptr) static_cast<void>(reader.read_records([&](const auto&, Ref) { ++count; }));
    }
    return count;
  }

  /// Gives an index whose description is lost a name, and the plainest types of whichever layout its nodes fit.
  void adopt(Ref root, std::span<const Ref> nodes) {
    const std::string name = "lost+found/" + std::to_string(root);
    const IndexInfo words = {name, {"index", "u64", "u64", 8, 8}, root};
    const IndexInfo packed = {name, {"index", "bytes", "bytes"}, root};
    const std::size_t as_words = count_sound_records<WordLayout>(words, nodes);
    const std::size_t as_packed = count_sound_records<PackedLayout>(packed, nodes);
    const bool kept =
        as_words + as_packed != 0 && found_.try_emplace(name, FoundIndex{as_words > as_packed ? words : packed}).second;
    source_.problem(root, "an index's name and types are lost, " +
                              (kept ? "so it was copied as " + name : "and so are its records"));
  }

  void read_catalogue() {
    const Schema schema = catalogue_schema();
    NodeReader<PackedLayout> reader(source_, schema);
    std::vector<Ref> pending = std::move(owners_.by_root()[kCatalogueRoot]);
    pending.push_back(source_.read<IndexRoot>(kCatalogueRoot).head.load());
    for (std::set<Ref> seen = {0}; !pending.empty();) {
      const Ref ref = pending.back();
      pending.pop_back();
      if (!seen.insert(ref).second) continue;
      const DataNode* const node = owners_.is_foreign(ref, kCatalogueRoot) ? nullptr : reader.load(ref);
      if (node != nullptr && node->dead()) continue;
      if (node == nullptr || !read_entries(reader)) source_.problem(ref, "the catalogue of indexes is damaged");
      if (node != nullptr) pending.push_back(node->next.load());
    }
  }

  /// Returns whether all could be read.
  bool read_entries(NodeReader<PackedLayout>& reader) {
    bool whole = true;
    const std::vector<Ref> damaged = reader.read_records([&](const PackedLayout::Record& record, Ref /*doubtful*/) {
      const std::optional<IndexInfo> info = IndexInfo::decode(record.value);
      if (info) add(*info);
      whole = whole && info;
    });
    return whole && damaged.empty();
  }

  DamagedStore& source_;
  NodeOwners owners_;
  std::vector<Ref> lost_;  // Roots without a description.
  std::set<Ref> known_;    // Roots, be they live, dropped or lost.
  std::map<std::string, FoundIndex> found_;
};

}  // namespace

std::map<std::string, FoundIndex> survey(DamagedStore& source) { return Survey(source).run(); }

}  // namespace pmtree::detail
