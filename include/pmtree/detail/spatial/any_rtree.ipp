#include "pmtree/detail/spatial/any_rtree.hpp"

#include <utility>

#include "pmtree/detail/spatial/search.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/detail/storage/staged_copy.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

namespace fs = std::filesystem;
using spatial::Number;
using spatial::Shape;
using spatial::Tree;

namespace {

void require_sound(Tree& tree, const std::uint64_t* box) {
  if (tree.space().sound(box)) [[likely]] {
    return;
  }
  fail(Errc::invalid_argument, tree.storage().path(),
       "the box (" + tree.space().to_text(box) + ") is inverted or has a NaN",
       "give numbers with min <= max on every axis");
}

}  // namespace

AnyRTree::AnyRTree(const fs::path& dir, Shape shape, const Options& options, const Environment& environment)
    : shape_(shape) {
  reporting_memory(dir, [&] {
    path_ = dir;
    tree_ = std::make_unique<Tree>(dir, shape, options, environment);
  });
}

AnyRTree AnyRTree::open(const fs::path& dir, const Options& options) {
  return {dir, shape_of(read_schema(dir), dir), options};
}

Shape AnyRTree::shape_of(const Schema& schema, const fs::path& dir) {
  for (unsigned dims = 1; dims <= spatial::kMaxDims; ++dims) {
    for (const Number number : {Number::floating, Number::signed_integer, Number::unsigned_integer}) {
      for (unsigned bits = number == Number::floating ? 32 : 8; bits <= 64; bits *= 2) {
        if (const Shape shape = {dims, number, bits}; spatial::schema_for(shape) == schema) return shape;
      }
    }
  }
  fail(Errc::type_mismatch, dir, "the store is not an R-tree", "open it with the types that created it");
}

AnyRTree::AnyRTree(AnyRTree&& other) noexcept = default;

AnyRTree& AnyRTree::operator=(AnyRTree&& other) noexcept {
  if (this == &other) return *this;
  close_quietly();
  path_ = std::move(other.path_);
  shape_ = other.shape_;
  tree_ = std::move(other.tree_);
  opener_ = other.opener_;
  return *this;
}

AnyRTree::~AnyRTree() { close_quietly(); }

void AnyRTree::close() {
  opener_.leak_if_inherited(tree_);
  if (const std::unique_ptr<Tree> closing = std::move(tree_)) {
    reporting_memory(path_, [&] { closing->storage().close(); });
  }
}

void AnyRTree::close_quietly() noexcept {
  try {
    close();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next open recovers, as after a crash.
  }
}

Tree& AnyRTree::tree() const {
  if (!is_open()) [[unlikely]] {
    fail(Errc::closed, path_, "the R-tree has been closed, moved from, or inherited through fork", "open it again");
  }
  return *tree_;
}

void AnyRTree::insert(const std::uint64_t* record) {
  reporting_memory(path_, [&] {
    require_sound(tree(), record);
    tree_->insert(record);
  });
}

bool AnyRTree::erase(const std::uint64_t* record) {
  return reporting_memory(path_, [&] {
    require_sound(tree(), record);
    return tree_->erase(record);
  });
}

void AnyRTree::bulk_load(std::span<const std::uint64_t> records) {
  reporting_memory(path_, [&] {
    for (std::size_t at = 0; at < records.size(); at += shape_.record_words()) require_sound(tree(), &records[at]);
    tree().bulk_load(records);
  });
}

void AnyRTree::search_in_batches(spatial::Relation relation, const std::uint64_t* box, BatchVisitor visit,
                                 void* context) const {
  if (box != nullptr) require_sound(tree(), box);
  const std::uint64_t store_id = tree().storage().id();
  const Generation generation = tree_->storage().generation();
  for (spatial::WindowSearch search(relation, box);;) {
    const std::span batch = reporting_memory(path_, [&] { return search.next(*tree_); });
    if (!visit(context, batch.data(), batch.data() + batch.size(), shape_.record_words()) || search.finished()) return;
    if (tree().storage().id() != store_id || tree_->storage().generation() != generation) {
      fail(Errc::closed, path_, "the R-tree was replaced during a query", "let the query end first");
    }
  }
}

std::string AnyRTree::to_text(Record record) const {
  return tree().space().to_text(record.data()) + ' ' + std::to_string(record.back());
}

AnyRTree::Records AnyRTree::nearest(const std::uint64_t* point, std::size_t count) const {
  return reporting_memory(path_, [&] {
    require_sound(tree(), point);
    return spatial::find_nearest(*tree_, point, count);
  });
}

std::uint64_t AnyRTree::size() const {
  return reporting_memory(path_, [&] { return tree().size(); });
}

Durability AnyRTree::durability() const { return tree().storage().persistence().mode(); }

void AnyRTree::sync() {
  reporting_memory(path_, [&] { tree().storage().sync(); });
}

void AnyRTree::backup(const fs::path& new_dir) const {
  reporting_memory(path_, [&] {
    Tree& source = tree();
    const Environment& environment = source.storage().environment();
    PoolSet& pools = source.storage().pools();
    StagedCopy staged(new_dir, pools.directory().folder(), pools.file_access(), environment.probe);
    source.storage().require_undamaged();
    AnyRTree copy(staged.path(), shape_, StagedCopy::options(), environment);
    copy.tree().bulk_load(source.snapshot());
    copy.close();
    staged.publish();
  });
}

Stats AnyRTree::stats() const {
  return reporting_memory(path_, [&] {
    Stats stats = tree().storage().stats();
    stats.entries = tree_->size();
    if (stats.nodes == 0) return stats;
    const auto used_slots = static_cast<double>(stats.entries + stats.nodes - 1);  // Each node but the root takes one.
    stats.fill = std::min(1.0, used_slots / static_cast<double>(stats.nodes * spatial::kSlots));
    return stats;
  });
}

CheckReport AnyRTree::check() const {
  return reporting_memory(path_, [&] { return tree().check(); });
}

}  // namespace pmtree::detail
