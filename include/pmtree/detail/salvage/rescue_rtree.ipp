// Nodes are found from the root, which tells what is missing and where, and then in the chunk tables.
#include <set>
#include <unordered_set>

#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/salvage/rescue.hpp"
#include "pmtree/detail/spatial/entry_key.hpp"

namespace pmtree::detail {
namespace {

constexpr unsigned kAnyLevel = spatial::Tree::kAnyLevel;

class RTreeRescue {
 public:
  using Records = std::vector<std::uint64_t>;

  RTreeRescue(DamagedStore& source, const FoundIndex& found, SalvageReport& report)
      : source_(source),
        found_(found),
        shape_(spatial::shape_of(found.info.schema, source.path())),
        space_(spatial::Space::of(shape_)),
        report_(report) {}

  Records run() {
    if (const Ref root = spatial::target_of(source_.read<spatial::Anchor>(found_.info.root).root.load()); root != 0) {
      visit(root, kAnyLevel, nullptr);
    }
    for (const Ref ref : found_.nodes) visit(ref, kAnyLevel, nullptr);
    return std::move(records_);
  }

 private:
  /// `box`, if known, is the parent's for this node.
  void visit(Ref ref, unsigned expected_level, const std::uint64_t* box) {
    if (!seen_.insert(ref).second) return;
    std::vector<std::byte> bytes(space_->layout().node_bytes());
    source_.read(ref, bytes);
    spatial::Node& node = *reinterpret_cast<spatial::Node*>(bytes.data());
    const std::uint64_t level = node.level();
    if (level >= spatial::kLevels || (expected_level != kAnyLevel && level != expected_level) ||
        node.owner.load() != owner_for(found_.info.root)) {
      return note(ref, kMissing, box);
    }
    if (node.retired.load() != 0) return;
    if (level == 0) {
      // Only under an abandoned lock is a wrong checksum a write that never happened.
      const spatial::Slots slots = node.lock.peek().locked() ? committed_slots(*space_, node) : node.slots();
      return take(ref, records_in_block(*space_, bytes), count_bits(slots), box);
    }
    for (spatial::Slots rest = node.slots(); rest != 0; rest &= rest - 1) {
      spatial::Record entry;
      space_->read(node, spatial::slot_bit(lowest_bit(rest)), entry.data());
      const Ref child = spatial::target_of(entry[shape_.record_words() - 1]);
      const bool trusted = space_->sound(entry.data()) && !source_.is_doubtful(ref);
      if (child != 0) visit(child, static_cast<unsigned>(level - 1), trusted ? entry.data() : box);
    }
  }

  void take(Ref leaf, const Records& records, std::size_t expected, const std::uint64_t* box) {
    const std::size_t count = records.size() / shape_.record_words();
    if (count != expected) note(leaf, kMissing, box);
    if (source_.is_doubtful(leaf)) {
      note(leaf, kDoubtful, nullptr);
      report_.doubtful_records += count;
    }
    records_.insert(records_.end(), records.begin(), records.end());
  }

  void note(Ref where, std::string_view what, const std::uint64_t* box) {
    const std::string text = source_.file_of(where) + ": " + std::string(what) +
                             (box != nullptr ? " within the box " + space_->to_text(box) : "");
    if (noted_.insert(text).second) report_.problems.push_back({text, {}, found_.info.name});
  }

  DamagedStore& source_;
  const FoundIndex& found_;
  spatial::Shape shape_;
  std::unique_ptr<const spatial::Space> space_;
  SalvageReport& report_;
  std::unordered_set<Ref> seen_;
  std::set<std::string> noted_;
  Records records_;
};

}  // namespace

void rescue_rtree(DamagedStore& source, const FoundIndex& found, std::span<const Change> logged, Table& copy,
                  SalvageReport& report) {
  auto& tree = static_cast<RTreeEngine&>(copy);
  RTreeRescue::Records records = RTreeRescue(source, found, report).run();
  spatial::Recounts recounts(tree.space());
  for (const Change& change : logged) {
    if (!spatial::is_entry_key(tree.space(), change.key)) continue;
    recounts.add(spatial::record_in(change.key).data(),
                 spatial::Recount::to(change.erase ? 0 : spatial::copies_in(change.value)));
  }
  recounts.lay_over(records);
  tree.bulk_load(records);
}

}  // namespace pmtree::detail
