#include "pmtree/detail/catalogue/catalogue.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "pmtree/detail/data/node_records.hpp"
#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/search/art_checksum.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"
#include "pmtree/detail/tree/tree_free.hpp"

namespace pmtree::detail {
namespace {

std::string whole_value(const Storage& storage, const PackedLayout::Record& record) {
  if (record.overflow == 0) return std::string(record.value);
  std::string value(trusted_chain(storage, record.overflow).value_bytes, '\0');
  read_overflow(storage, record.overflow, value.data());
  return value;
}

/// The word that vouches for a root's number of entries.
std::uint64_t counted_in(Ref root, std::uint64_t entries, Generation generation) noexcept {
  return word_hash(root + generation, entries) << 32 | generation;
}

}  // namespace

void verify_any_node(const Storage& storage, Ref ref, Layer layer) {
  if (layer == Layer::search) return verify_art_node(storage, storage.at<ArtNode>(ref).tag(ref));
  const Schema schema = read_index_info(storage, root_of(storage.at<DataNode>(ref).owner())).schema;
  if (schema.is_index())
    return with_layout(schema, [&]<class Layout>(Layout) { verify_data_node<Layout>(storage, ref); });
  spatial::verify_node(storage, *spatial::Space::of(spatial::shape_of(schema, storage.path())), ref);
}

Catalogue::Catalogue(Forest& forest)
    : forest_(forest),
      storage_(forest.storage()),
      root_(tree_root(storage_)),
      tree_(forest, kCatalogueRoot, catalogue_schema()) {
  // This voids every count at once. It need not be durable before the close, since another crash leads here again.
  if (!storage_.sealed() && !storage_.is_read_only())
    storage_.persistence().store(root_.counts_from, storage_.generation());
}

void Catalogue::create_fixed_roots() {
  AtomicUpdate update(storage_);
  if (storage_.has_all_checksums()) {
    for (const Ref root : {kBuiltInRoot, kCatalogueRoot}) clear_root_words(update, root);
  }
  if (storage_.built_in_schema().is_index()) forest_.plant(update, kBuiltInRoot, storage_.built_in_schema());
  update.commit();
}

bool Catalogue::is_unused() const noexcept {
  return root_.catalogue.head.load() == 0 && root_.catalogue.art.load() == 0;
}

std::optional<IndexInfo> Catalogue::built_in() const {
  if (storage_.built_in_schema().is_none() || root_.built_in.dropped()) return std::nullopt;
  return read_index_info(storage_, kBuiltInRoot);
}

std::optional<std::string> Catalogue::read_node(std::string_view name, std::vector<IndexInfo>& found) {
  verify_root(storage_, kCatalogueRoot, true);
  if (is_unused()) return std::nullopt;
  const auto no_replay = forest_.updater().hold();
  const Ref ref = CheckedLocator<PackedLayout>(tree_).locate(name);
  const PackedLayout::Node& node = tree_.node_at(ref);
  // The locator has validated the records.
  std::uint64_t slots = slots_in_use<PackedLayout>(node, ref, storage_.id());
  NodeRecords<PackedLayout> records;
  records.read(storage_, node, slots);
  for (; slots != 0; slots &= slots - 1) {
    const PackedLayout::Record& record = records[lowest_bit(slots)];
    std::optional<IndexInfo> info = IndexInfo::decode(whole_value(storage_, record));
    if (!info || info->name != record.key) storage_.fail_at(ref, "the catalogue of indexes is damaged");
    found.push_back(std::move(*info));
  }
  if (node.next.load() == 0) return std::nullopt;
  return std::string(PackedLayout::anchor(tree_.node_at(node.next.load())));
}

std::optional<IndexInfo> Catalogue::find(std::string_view name) {
  if (name.empty()) {
    if (std::optional<IndexInfo> own = built_in()) return own;
  }
  std::vector<IndexInfo> near;
  read_node(name, near);
  const auto found = std::ranges::find(near, name, &IndexInfo::name);
  return found != near.end() ? std::optional(std::move(*found)) : std::nullopt;
}

std::vector<IndexInfo> Catalogue::list() {
  std::vector<IndexInfo> all;
  if (std::optional<IndexInfo> own = built_in()) all.push_back(std::move(*own));
  for (std::optional<std::string> next = ""; next;) next = read_node(*next, all);
  std::ranges::sort(all, {}, &IndexInfo::name);
  return all;
}

IndexInfo Catalogue::create(Participant& self, std::string_view name, const Schema& schema) {
  require_short_names(schema, storage_.path());
  if (root_.catalogue.head.load() == 0) {
    forest_.attempt([&](AtomicUpdate& update) {
      forest_.plant(update, kCatalogueRoot, tree_.schema());
      update.commit();
    });
  }
  IndexInfo info = {std::string(name), schema, 0, std::uint64_t{storage_.generation()} << 32 | ++births_};
  std::string encoded = info.encode();
  tree_.write_with(self, [&](AtomicUpdate& update) -> Write<PackedLayout> {
    info.root = update.allocate(Layer::catalogue, sizeof(IndexRoot) + encoded.size()).ref;
    encoded = info.encode();
    auto& root = storage_.at<IndexRoot>(info.root);
    root = {};
    root.counted_in.store(counted_in(info.root, 0, storage_.generation()));
    clear_root_words(update, info.root);
    append_bytes(reinterpret_cast<char*>(&root + 1), encoded);
    if (schema.is_index()) forest_.plant(update, info.root, schema);
    return {{name, encoded}};
  });
  return info;
}

void Catalogue::mark_dropped(Participant& self, const IndexInfo& info) {
  auto& root = storage_.at<IndexRoot>(info.root);
  if (info.root == kBuiltInRoot) {
    AtomicUpdate update(storage_);
    update.set(info.root, root.state, IndexRoot::kDropped);
    return update.commit();
  }
  tree_.write_with(self, [&](AtomicUpdate& update) -> Write<PackedLayout> {
    update.set(info.root, root.state, IndexRoot::kDropped);
    update.set(info.root, root.next_dropped, root_.dropped.load());
    update.set(Storage::kClientRoot, root_.dropped, info.root);
    return {{info.name, {}}, true};
  });
}

/// `root` is the built-in index's, or the first on the list.
void Catalogue::free_index(Ref root) {
  const IndexInfo info = read_index_info(storage_, root);
  verify_root(storage_, root, info.schema.is_index());
  StepwiseFree steps(storage_);
  info.schema.is_index() ? free_tree(steps, info) : spatial::free_tree(steps, info);
  if (root != kBuiltInRoot) {
    steps.set(Storage::kClientRoot, root_.dropped, storage_.at<IndexRoot>(root).next_dropped.load());
    steps.free(root, Layer::catalogue);
  }
  steps.commit();
}

/// The root stays allocated, since its mark tells salvage to pass over the nodes that are left.
void Catalogue::give_up(Ref root) {
  AtomicUpdate update(storage_);
  if (root == kBuiltInRoot) {
    clear_root_words(update, root);
  } else {
    update.set(Storage::kClientRoot, root_.dropped, storage_.at<IndexRoot>(root).next_dropped.load());
  }
  update.commit();
}

void Catalogue::free_dropped() {
  const auto free_or_give_up = [&](Ref root) {
    try {
      free_index(root);
    } catch (const Error& error) {
      if (error.code() != Errc::corrupt) throw;
      give_up(root);
    }
  };
  try {
    if (root_.built_in.dropped()) free_or_give_up(kBuiltInRoot);
    // Where the list itself is damaged, `check` reports the rest of it as leaked.
    for (std::unordered_set<Ref> seen;;) {
      const Ref root = root_.dropped.load();
      if (storage_.block_bytes(root, Layer::catalogue) == 0 || !storage_.at<IndexRoot>(root).dropped()) return;
      if (!seen.insert(root).second) return;
      free_or_give_up(root);
    }
  } catch (const std::exception&) {
    storage_.health().require_writable();
  }
}

std::optional<std::uint64_t> Catalogue::open_root(const IndexInfo& info) {
  if (read_index_info(storage_, info.root) != info || storage_.at<IndexRoot>(info.root).state.load() != 0) {
    storage_.fail_at(info.root, "the root of an index is damaged");
  }
  verify_root(storage_, info.root, info.schema.is_index());
  return recorded_entries(info.root);
}

std::optional<std::uint64_t> Catalogue::recorded_entries(Ref root) const noexcept {
  if (root == kBuiltInRoot) return storage_.built_in_entries();
  const auto& words = storage_.at<IndexRoot>(root);
  const std::uint64_t entries = words.entries.load();
  const auto generation = static_cast<Generation>(words.counted_in.load());
  const bool holds =
      generation >= root_.counts_from.load() && words.counted_in.load() == counted_in(root, entries, generation);
  return holds ? std::optional(entries) : std::nullopt;
}

void Catalogue::record_entries(Ref root, std::uint64_t count) noexcept {
  if (root == kBuiltInRoot) {
    storage_.built_in_entries() = count;
    return;
  }
  if (recorded_entries(root) == count) return;
  const Persistence& persistence = storage_.persistence();
  try {
    storage_.pools().touch(root);
  } catch (const std::exception&) {  // The old count cannot be replaced, so all must be void.
    return persistence.store(root_.counts_from, std::uint64_t{storage_.generation()} + 1);
  }
  auto& words = storage_.at<IndexRoot>(root);
  persistence.store(words.entries, count);
  persistence.store(words.counted_in, counted_in(root, count, storage_.generation()));
}

void Catalogue::audit(Audit& audit, std::span<const IndexInfo> indexes) {
  if (root_.catalogue.head.load() != 0) audit_tree(audit, tree_);
  for (const IndexInfo& info : indexes) {
    if (info.root != kBuiltInRoot) static_cast<void>(audit.claim(kCatalogueRoot, info.root, Layer::catalogue, 0));
  }
}

}  // namespace pmtree::detail
