#include "pmtree/detail/salvage/node_owners.hpp"

#include "pmtree/detail/data/data_node.hpp"

namespace pmtree::detail {

NodeOwners::NodeOwners(DamagedStore& source) : source_(source) {
  for (const Block& block : source_.blocks(Layer::data)) {
    const auto node = source_.read<DataNode>(block.ref);
    const bool is_noise = node.owner() != 0 && DamagedStore::room_at(node.owner()) == 0;
    nodes_[block.ref] = {node.prev.load(), node.next.load(), is_noise ? 0 : root_of(node.owner())};
  }
}

void NodeOwners::claim_list(Ref root) {
  const auto head_of = [&](Ref any_root) { return source_.read<IndexRoot>(any_root).head.load(); };
  auto node = nodes_.find(head_of(root));
  // If the node and the root that it names agree, it is this root's link that is damaged.
  if (node == nodes_.end() || (node->second.root != root && head_of(node->second.root) == node->first)) return;
  for (Ref prev = 0; node != nodes_.end() && node->second.prev == prev; node = nodes_.find(node->second.next)) {
    node->second.root = root;
    prev = node->first;
  }
}

bool NodeOwners::is_foreign(Ref node, Ref root) const {
  const auto known = nodes_.find(node);
  return known != nodes_.end() && known->second.root != root;
}

std::map<Ref, std::vector<Ref>> NodeOwners::by_root() const {
  std::map<Ref, std::vector<Ref>> nodes;
  for (const auto& [ref, node] : nodes_) nodes[node.root].push_back(ref);
  return nodes;
}

}  // namespace pmtree::detail
