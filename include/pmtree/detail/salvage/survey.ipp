// An index is known from its root's block or from the catalogue, so either may be lost. Each of the two is found
// through the chunk tables and through pointers.
#include "pmtree/detail/salvage/survey.hpp"

#include <set>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/salvage/node_reader.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kMostInfoBytes = 8192;

class Survey {
 public:
  explicit Survey(DamagedStore& source) noexcept : source_(source) {}

  std::map<std::string, FoundIndex> run() {
    for (const Block& block : source_.blocks(Layer::data)) {
      const Owner owner = source_.read<DataNode>(block.ref).owner();
      // Noise names no owner. Whichever tree the node was in misses it by its links.
      nodes_[DamagedStore::room_at(owner) != 0 ? owner : kBuiltInRoot].push_back(block.ref);
    }
    if (!source_.built_in_schema().is_none()) add({"", source_.built_in_schema(), kBuiltInRoot});
    read_catalogue();
    for (const Block& block : source_.blocks(Layer::catalogue)) read_root(block.ref);
    for (const auto& [root, nodes] : nodes_) {
      if (root != kBuiltInRoot && root != kCatalogueRoot) read_root(root);
    }
    for (auto& [name, index] : found_) index.nodes = std::move(nodes_[index.info.root]);
    return std::move(found_);
  }

 private:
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
    source_.problem(root, "an index's name and types are lost, and so are its records");
  }

  void read_catalogue() {
    const IndexInfo catalogue = {"", catalogue_schema(), kCatalogueRoot};
    NodeReader<PackedLayout> reader(source_, catalogue);
    std::vector<Ref> pending = std::move(nodes_[kCatalogueRoot]);
    pending.push_back(source_.read<IndexRoot>(kCatalogueRoot).head.load());
    for (std::set<Ref> seen = {0}; !pending.empty();) {
      const Ref ref = pending.back();
      pending.pop_back();
      if (!seen.insert(ref).second) continue;
      const DataNode* const node = reader.load(ref);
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
  std::map<Ref, std::vector<Ref>> nodes_;  // By root.
  std::set<Ref> known_;                    // Roots, be they live, dropped or lost.
  std::map<std::string, FoundIndex> found_;
};

}  // namespace

std::map<std::string, FoundIndex> survey(DamagedStore& source) { return Survey(source).run(); }

}  // namespace pmtree::detail
