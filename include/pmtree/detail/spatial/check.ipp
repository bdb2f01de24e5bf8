// The check trusts nothing that it reads, waits for no lock and writes nothing.
#include <string>

#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/audit.hpp"

namespace pmtree::detail::spatial {
namespace {

class Checker {
 public:
  Checker(Audit& audit, Tree& tree) : tree_(tree), storage_(tree.storage()), space_(tree.space()), audit_(audit) {}

  void run() {
    const Ref anchor = tree_.root_ref();
    if (const Link root = storage_.at<Anchor>(anchor).root.load(); root != 0) visit(anchor, root, Tree::kAnyLevel);
    const std::optional<std::uint64_t> recorded = tree_.entries().read();
    if (recorded && *recorded != entries_ && !audit_.has_problems()) {
      audit_.problem(anchor, "the tree has " + std::to_string(entries_) + " entries, not " + std::to_string(*recorded));
    }
  }

 private:
  void visit(Ref holder, Link link, unsigned expected_level) {
    const Ref ref = target_of(link);
    if (audit_.claim(holder, ref, Layer::data, space_.layout().node_bytes()) == 0) return;
    const Node& node = storage_.at<Node>(ref);
    const std::uint64_t level = node.level();
    const Version version = node.lock.peek();  // Before the slots: a reader may be taking the lock over.
    if (level >= kLevels || (expected_level != Tree::kAnyLevel && level != expected_level) ||
        node.retired.load() != 0 || node.owner.load() != tree_.owner() || node.used.load() > first_slots(kSlots) ||
        !version.is_possible(storage_.generation())) {
      audit_.problem(ref, "a node's header is damaged");
      return;
    }
    audit_.judge(ref, node_checksum(space_, node, ref), "a node does not match its checksum");
    const Slots slots = committed_slots(space_, node);
    if (!version.locked() && slots != node.slots()) audit_.problem(ref, "an entry does not match its checksum");
    if (level == 0) {
      check_leaf(ref, node, slots);
      return;
    }
    for (Slots rest = slots; rest != 0; rest &= rest - 1) {
      Record entry;
      space_.read(node, slot_bit(lowest_bit(rest)), entry.data());
      if (!space_.sound(entry.data())) audit_.problem(ref, "a box is inverted or not a number");
      ancestors_.push_back(entry);
      visit(ref, entry[space_.record_words() - 1], static_cast<unsigned>(level - 1));
      ancestors_.pop_back();
    }
  }

  /// After a power loss a box need not cover the boxes below it, only the entries.
  void check_leaf(Ref ref, const Node& leaf, Slots slots) {
    entries_ += count_bits(slots);
    for (Slots rest = slots; rest != 0; rest &= rest - 1) {
      Record entry;
      space_.read(leaf, slot_bit(lowest_bit(rest)), entry.data());
      if (!space_.sound(entry.data())) return audit_.problem(ref, "a box is inverted or not a number");
    }
    for (const Record& ancestor : ancestors_) {
      if (space_.matching(leaf, slots, Relation::within, ancestor.data()) != slots) {
        return audit_.problem(ref, "an entry lies outside a box above it");
      }
    }
  }

  Tree& tree_;
  Storage& storage_;
  const Space& space_;
  Audit& audit_;
  std::vector<Record> ancestors_;
  std::uint64_t entries_ = 0;
};

}  // namespace

void Tree::audit(Audit& audit) { Checker(audit, *this).run(); }

}  // namespace pmtree::detail::spatial
