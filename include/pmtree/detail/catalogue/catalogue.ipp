#include "pmtree/detail/catalogue/catalogue.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/tree/checked_locator.hpp"
#include "pmtree/detail/tree/tree_audit.hpp"
#include "pmtree/detail/tree/tree_free.hpp"

namespace pmtree::detail {
namespace {

std::string whole_value(const AddressMap& addresses, const PackedLayout::Record& record) {
  if (record.overflow == 0) return std::string(record.value);
  std::string value(addresses.at<OverflowPiece>(record.overflow)->value_bytes, '\0');
  read_overflow(addresses, record.overflow, value.data());
  return value;
}

}  // namespace

Catalogue::Catalogue(Forest& forest)
    : forest_(forest),
      storage_(forest.storage()),
      root_(tree_root(storage_)),
      tree_(forest, kCatalogueRoot, catalogue_schema()) {
  // This voids every count at once. It need not be durable before the close, since another crash leads here again.
  if (!storage_.sealed()) storage_.persistence().store(root_.counts_from, storage_.generation());
}

bool Catalogue::is_unused() const noexcept {
  return root_.catalogue.head.load() == 0 && root_.catalogue.art.load() == 0;
}

std::optional<IndexInfo> Catalogue::built_in() const {
  if (storage_.built_in_schema().is_none() || root_.built_in.dropped()) return std::nullopt;
  return read_index_info(storage_, kBuiltInRoot);
}

std::optional<std::string> Catalogue::read_node(std::string_view name, std::vector<IndexInfo>& found) {
  if (is_unused()) return std::nullopt;
  const auto no_replay = forest_.updater().hold();
  const Ref ref = CheckedLocator<PackedLayout>(tree_).locate(name);
  const PackedLayout::Node& node = tree_.node_at(ref);
  // The locator has validated the records.
  for (std::uint64_t slots = slots_in_use<PackedLayout>(node, storage_.id()); slots != 0; slots &= slots - 1) {
    const PackedLayout::Record record = PackedLayout::record(storage_.addresses(), node, lowest_bit(slots));
    std::optional<IndexInfo> info = IndexInfo::decode(whole_value(storage_.addresses(), record));
    if (!info || info->name != record.key) storage_.fail_at(ref, "the catalogue of indexes is damaged");
    found.push_back(std::move(*info));
  }
  // A lost bit of the bitmap would hide an index, and only the seal can tell.
  storage_.pools().touch(ref);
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
  IndexInfo info = {std::string(name), schema, 0};
  std::string encoded = info.encode();
  tree_.write_with(self, [&](AtomicUpdate& update) -> Write<PackedLayout> {
    info.root = update.allocate(Layer::catalogue, sizeof(IndexRoot) + encoded.size()).ref;
    encoded = info.encode();
    auto& root = storage_.at<IndexRoot>(info.root);
    root = {};
    root.counted_in.store(storage_.generation());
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
    update.set(root, root_.built_in.head, 0);
    update.set(root, root_.built_in.art, 0);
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
  if (info.root == kBuiltInRoot) return storage_.built_in_entries();
  storage_.pools().touch(info.root);  // It verifies the seal, and lets the close store the count.
  const auto& root = storage_.at<IndexRoot>(info.root);
  return root.counted_in.load() >= root_.counts_from.load() ? std::optional(root.entries.load()) : std::nullopt;
}

void Catalogue::record_entries(Ref root, std::uint64_t count) noexcept {
  if (root == kBuiltInRoot) {
    storage_.built_in_entries() = count;
    return;
  }
  auto& words = storage_.at<IndexRoot>(root);
  if (words.entries.load() == count && words.counted_in.load() >= root_.counts_from.load()) return;
  storage_.persistence().store(words.entries, count);
  storage_.persistence().store(words.counted_in, storage_.generation());
}

void Catalogue::audit(Audit& audit, std::span<const IndexInfo> indexes) {
  if (root_.catalogue.head.load() != 0) audit_tree(audit, tree_);
  for (const IndexInfo& info : indexes) {
    if (info.root != kBuiltInRoot) static_cast<void>(audit.claim(kCatalogueRoot, info.root, Layer::catalogue, 0));
  }
}

}  // namespace pmtree::detail
