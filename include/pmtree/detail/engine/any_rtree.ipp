#include "pmtree/detail/engine/any_rtree.hpp"

#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/spatial/search.hpp"
#include "pmtree/store.hpp"

namespace pmtree::detail {

namespace {

void require_sound(spatial::Tree& tree, const std::uint64_t* box) {
  if (tree.space().sound(box)) [[likely]] {
    return;
  }
  fail(Errc::invalid_argument, tree.storage().path(),
       "the box (" + tree.space().to_text(box) + ") is inverted or has a NaN",
       "give numbers with min <= max on every axis");
}

/// A store that is opened for an R-tree has no use for a write buffer.
Options unbuffered(const std::filesystem::path& dir, const Options& options) {
  if (options.read_only) return options;
  if (options.durability == Durability::deferred || options.write_buffer.value_or(false)) {
    fail(Errc::unsupported, dir, "an R-tree has no write buffer, and so no deferred durability",
         "leave write_buffer unset, and choose another durability");
  }
  const Options defaults;
  Options own = options;
  own.write_buffer = false;
  own.write_buffer_bytes = defaults.write_buffer_bytes;
  own.sync_interval = defaults.sync_interval;
  return own;
}

}  // namespace

AnyRTree::AnyRTree(const std::filesystem::path& dir, spatial::Shape shape, const Options& options,
                   const Environment& environment)
    : path_(reporting_memory(dir, [&] { return dir; })), shape_(shape), handle_(reporting_memory(dir, [&] {
        return TableHandle(dir, spatial::schema_for(shape), unbuffered(dir, options), environment);
      })) {}

AnyRTree::AnyRTree(const Store& store, std::string_view name, spatial::Shape shape)
    : path_(engine_of(store).storage().path()), shape_(shape), handle_(store, name, spatial::schema_for(shape)) {}

AnyRTree AnyRTree::open(const std::filesystem::path& dir, const Options& options) {
  return {dir, spatial::shape_of(read_schema(dir, options), dir), options};
}

AnyRTree AnyRTree::open(const Store& store, std::string_view name) {
  return {store, name, spatial::shape_of(schema_of(store, name), engine_of(store).storage().path())};
}

RTreeEngine& AnyRTree::engine() const { return static_cast<RTreeEngine&>(handle_.table()); }

void AnyRTree::insert(const std::uint64_t* record) {
  RTreeEngine& own = engine();
  reporting_memory(path_, [&] { require_sound(own.tree(), record); });
  own.insert(record);
}

bool AnyRTree::erase(const std::uint64_t* record) {
  RTreeEngine& own = engine();
  reporting_memory(path_, [&] { require_sound(own.tree(), record); });
  return own.erase(record);
}

void AnyRTree::bulk_load(std::span<const std::uint64_t> records) {
  RTreeEngine& own = engine();
  reporting_memory(path_, [&] {
    for (std::size_t at = 0; at < records.size(); at += shape_.record_words()) require_sound(own.tree(), &records[at]);
    own.bulk_load(records);
  });
}

void AnyRTree::search_in_batches(spatial::Relation relation, const std::uint64_t* box, BatchVisitor visit,
                                 void* context) const {
  spatial::Tree& tree = engine().tree();
  if (box != nullptr) require_sound(tree, box);
  if (const FollowedRTree* const followed = engine().followed()) {
    const Records records = followed->search(relation, box);
    return static_cast<void>(visit(context, records.data(), records.data() + records.size(), shape_.record_words()));
  }
  const unsigned replacements = handle_.replacements();
  for (spatial::WindowSearch search(relation, box);;) {
    const std::span batch = reporting_memory(path_, [&] { return search.next(tree); });
    if (!visit(context, batch.data(), batch.data() + batch.size(), shape_.record_words()) || search.finished()) return;
    if (!is_open() || handle_.replacements() != replacements) fail_closed();  // By `visit`.
  }
}

std::string AnyRTree::to_text(Record record) const {
  return engine().tree().space().to_text(record.data()) + ' ' + std::to_string(record.back());
}

AnyRTree::Records AnyRTree::nearest(const std::uint64_t* point, std::size_t count) const {
  spatial::Tree& tree = engine().tree();
  return reporting_memory(path_, [&] {
    require_sound(tree, point);
    const FollowedRTree* const followed = engine().followed();
    return followed != nullptr ? followed->nearest(point, count) : spatial::find_nearest(tree, point, count);
  });
}

}  // namespace pmtree::detail
