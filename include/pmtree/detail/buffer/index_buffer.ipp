#include "pmtree/detail/buffer/index_buffer.hpp"

#include "pmtree/detail/data/owned_sink.hpp"

namespace pmtree::detail {

auto IndexBuffer::look_up(Participant& self, std::string_view key, std::optional<std::string_view> expected) const
    -> Stored {
  const auto in_tree = [&]<class Layout>(Tree<Layout>* tree) -> Stored {
    const typename Layout::LookupKey lookup(Layout::key_from_bytes(key));
    const Epochs::Pin pin(tree->storage().epochs(), self);
    const Ref hint = tree->hint(lookup);
    OwnedSink<Layout> sink;
    const bool present = tree->find(self, lookup, hint, [&](const auto& node, unsigned slot, Version seen) {
      return expected ? Layout::read_value(tree->storage().addresses(), node, slot, seen, sink)
                      : node.lock.validate(seen);
    });
    return {present, expected && sink.result() == Layout::value_from_bytes(*expected),
            Layout::block_bytes(tree->node_at(hint))};
  };
  return std::visit(in_tree, tree_);
}

void IndexBuffers::add(IndexBuffer& index) {
  const std::lock_guard guard(mutex_);
  by_root_.emplace(index.base().root_ref(), &index);
}

void IndexBuffers::remove(const IndexBuffer& index) noexcept {
  const std::lock_guard guard(mutex_);
  by_root_.erase(index.base().root_ref());
}

IndexBuffer* IndexBuffers::first_from(Ref root) const {
  const std::lock_guard guard(mutex_);
  const auto found = by_root_.lower_bound(root);
  return found != by_root_.end() ? found->second : nullptr;
}

}  // namespace pmtree::detail
