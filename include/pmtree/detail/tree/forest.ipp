#include "pmtree/detail/tree/forest.hpp"

#include <algorithm>
#include <list>
#include <memory_resource>
#include <vector>

#include "pmtree/detail/data/node_checksum.hpp"
#include "pmtree/detail/data/node_validator.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/tree/attach_chain.hpp"
#include "pmtree/detail/tree/restructure.hpp"

namespace pmtree::detail {
namespace {

/// After an atomic update of more writes than this, its writer brings the ART up to date. Readers do not help, and
/// would otherwise walk through all the new nodes.
constexpr std::size_t kMostWritesUnreplayed = 2048;

Replayer::Place place_of(const Storage& storage, Ref ref) {
  if (storage.block_bytes(ref, Layer::data) < sizeof(DataNode)) storage.fail_at(ref, "a data node is damaged");
  const Owner owner = storage.at<DataNode>(ref).owner();
  const auto spell = [&]<class Layout>(Layout) {
    static_cast<void>(sound_node<Layout>(storage, ref, owner));
    verify_root(storage, root_of(owner), true);
    return Replayer::Place{root_of(owner), Layout::spell(Layout::anchor(trusted_node<Layout>(storage, ref))),
                           Buckets{!Layout::kFixedSize}};
  };
  const auto place_in = [&](const Schema& schema) {
    if (!schema.is_index()) storage.fail_at(ref, "a data node is damaged");
    return with_layout(schema, spell);
  };
  return owner == 0 ? place_in(storage.built_in_schema()) : place_in(read_index_info(storage, owner).schema);
}

/// One tree's part of `Forest::apply`.
template <NodeLayout Layout>
struct Part {
  /// Gives the large records their chains. That comes before any lock, since it may copy gigabytes.
  Part(const TreeWrites<Layout>& part, AtomicUpdate& update)
      : tree(*part.tree), writes(part.writes), are_cached(part.are_cached) {
    if (std::ranges::none_of(writes, [](const auto& write) { return Layout::overflows(write.record); })) return;
    with_chains.assign(writes.begin(), writes.end());
    BlockWriter writer(update.storage(), BlockWriter::kValueRunBytes);
    for (Write<Layout>& write : with_chains) {
      if (!write.erase) attach_chain(update, writer, write.record);
    }
    writer.finish();
    writes = with_chains;
  }

  Tree<Layout>& tree;
  std::span<const Write<Layout>> writes;
  bool are_cached;
  std::vector<Write<Layout>> with_chains;
};

/// The keys around which a tree should merge once the atomic update is done.
template <NodeLayout Layout>
struct Sparse {
  Tree<Layout>* tree;
  std::vector<typename Layout::OwnedKey> keys;
};

template <template <NodeLayout> class Typed>
using AnyOf = std::variant<Typed<WordLayout>, Typed<PackedLayout>>;

}  // namespace

Forest::Forest(Storage& storage)
    : storage_(storage),
      orders_(storage),
      splitters_(storage.environment().topology->node_count()),
      updater_(storage, &place_of,
               [this](unsigned numa_node, const std::stop_token& stop) { return split_noted(numa_node, stop); }) {}

bool Forest::split_noted(unsigned numa_node, const std::stop_token& stop) noexcept {
  auto& [words, packed] = splitters_[numa_node];
  const bool any = words.split_noted(numa_node, stop);
  return packed.split_noted(numa_node, stop) || any;
}

bool Forest::split_noted() noexcept {
  bool any = false;
  for (unsigned numa_node = 0; numa_node < splitters_.size(); ++numa_node) any = split_noted(numa_node, {}) || any;
  return any;
}

void Forest::close() {
  updater_.stop();
  try {
    updater_.catch_up();
    updater_.remove_lane_groups();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what cannot be replayed stays in the logs.
  }
}

void Forest::plant(AtomicUpdate& update, Ref root, const Schema& schema) {
  const Ref head = with_layout(schema, [&]<class Layout>(Layout) {
    const Ref ref = create_node<Layout>(update, owner_for(root), {}, {}, Layout::bytes_for({}, {}, kSlots));
    if (storage_.keeps_checksums()) give_checksum<Layout>(storage_.at<typename Layout::Node>(ref), ref);
    return ref;
  });
  orders_.forget(head);
  storage_.at<DataNode>(head).lock.unlock();
  set_root_word(update, root, head);
  set_root_word(update, art_word(root), head);
}

void Forest::apply(Participant& self, std::span<const AnyTreeWrites> parts, Role role, CommitPoint* point,
                   Rider* rider) {
  PMTREE_ASSERT(point == nullptr || role == Role::shared_writer, "a commit point is reached under locks");
  std::size_t total = 0;
  for (const AnyTreeWrites& part : parts) total += count_writes(part);
  if (total == 0 && rider == nullptr) return;
  const auto sparse = attempt([&](AtomicUpdate& update) {
    std::pmr::list<AnyOf<Part>> prepared(update.scratch());
    for (const AnyTreeWrites& any : parts) {
      std::visit(
          [&]<class Layout>(const TreeWrites<Layout>& part) {
            prepared.emplace_back(std::in_place_type<Part<Layout>>, part, update);
          },
          any);
    }

    bool committed = false;
    const AtExit leave([&] {
      if (rider != nullptr) rider->leave(committed);
    });
    if (rider != nullptr) rider->join(update);
    TreeUpdate change(*this, self, update, 3 * total, role);  // As a rule a write replaces a node by two at most.
    std::pmr::list<AnyOf<Restructure>> edits(update.scratch());
    std::vector<AnyOf<Sparse>> left_sparse;
    const auto edit_tree = [&]<class Layout>(const Part<Layout>& part) {
      auto& edit =
          std::get<Restructure<Layout>>(edits.emplace_back(std::in_place_type<Restructure<Layout>>, change, part.tree));
      edit.edit_all(part.writes, part.are_cached);
      if (!edit.sparse().empty()) left_sparse.emplace_back(Sparse<Layout>{&part.tree, std::move(edit.sparse())});
    };
    for (const AnyOf<Part>& part : prepared) std::visit(edit_tree, part);
    if (point != nullptr && !point->reached_under_locks()) return decltype(left_sparse)();
    change.commit();
    committed = true;
    return left_sparse;
  });
  for (const AnyOf<Sparse>& any : sparse) {
    std::visit([&](const auto& own) { own.tree->merge_around(role, self, own.keys); }, any);
  }
  if (total > kMostWritesUnreplayed && storage_.environment().help_updater) updater_.help();
}

std::span<AnyTreeWrites> Forest::apply_first(Participant& self, std::span<AnyTreeWrites> parts, std::size_t most_writes,
                                             std::size_t most_leaves) {
  std::size_t leaves = 0;
  std::size_t whole = 0;  // Parts that are taken whole.
  std::size_t count = 0;  // Writes that are taken from the next.
  const auto take = [&](const auto& part) {
    count = part.tree->writes_within(self, part.writes.first(std::min(part.writes.size(), most_writes)), leaves,
                                     most_leaves);
    return count == part.writes.size();
  };
  for (; whole < parts.size() && std::visit(take, parts[whole]); ++whole) most_writes -= count;
  if (whole == parts.size()) {
    apply(self, parts, Role::sole_writer);
    return {};
  }
  std::vector<AnyTreeWrites> taken(parts.begin(), parts.begin() + static_cast<std::ptrdiff_t>(whole + 1));
  std::visit([&](auto& part) { part.writes = part.writes.first(count); }, taken.back());
  apply(self, taken, Role::sole_writer);
  std::visit([&](auto& part) { part.writes = part.writes.subspan(count); }, parts[whole]);
  return parts.subspan(whole);
}

}  // namespace pmtree::detail
