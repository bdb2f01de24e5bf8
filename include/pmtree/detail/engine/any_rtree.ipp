#include "pmtree/detail/engine/any_rtree.hpp"

#include "pmtree/detail/engine/rtree_engine.hpp"
#include "pmtree/detail/engine/rtree_viewpoint.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/store.hpp"

namespace pmtree::detail {

namespace {

/// The first release had no buffer for an R-tree, so its callers may pass anything for the buffer's options.
Options with_usable_buffer(Options options) {
  if (!is_buffer_size(options.write_buffer_bytes)) options.write_buffer_bytes = Options().write_buffer_bytes;
  if (!is_sync_interval(options.sync_interval)) options.sync_interval = Options().sync_interval;
  return options;
}

}  // namespace

AnyRTree::AnyRTree(const std::filesystem::path& dir, spatial::Shape shape, const Options& options,
                   const Environment& environment)
    : path_(reporting_memory(dir, [&] { return dir; })), shape_(shape), handle_(reporting_memory(dir, [&] {
        return TableHandle(dir, spatial::schema_for(shape), with_usable_buffer(options), environment);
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
  engine().require_sound(record);
  engine().insert(record);
}

bool AnyRTree::erase(const std::uint64_t* record) {
  engine().require_sound(record);
  return engine().erase(record);
}

void AnyRTree::require_room(std::size_t entries) const {
  const std::size_t words = shape_.record_words();
  spatial::require_room(engine().tree().storage(), std::min(entries, SIZE_MAX / words) * words);
}

void AnyRTree::bulk_load(std::span<const std::uint64_t> records) {
  RTreeEngine& own = engine();
  for (std::size_t at = 0; at < records.size(); at += shape_.record_words()) own.require_sound(&records[at]);
  reporting_memory(path_, [&] { own.bulk_load(records); });
}

void AnyRTree::search_in_batches(spatial::Relation relation, const std::uint64_t* box, BatchVisitor visit,
                                 void* context) const {
  if (box != nullptr) engine().require_sound(box);
  const unsigned replacements = handle_.replacements();
  engine().search(relation, box, [&](std::span<const std::uint64_t> batch, bool is_last) {
    if (!visit(context, batch.data(), batch.data() + batch.size(), shape_.record_words()) || is_last) return false;
    if (!is_open() || handle_.replacements() != replacements) fail_closed();  // By `visit`.
    return true;
  });
}

std::string AnyRTree::to_text(Record record) const {
  return engine().tree().space().to_text(record.data()) + ' ' + std::to_string(record.back());
}

AnyRTree::Records AnyRTree::nearest(const std::uint64_t* point, std::size_t count) const {
  engine().require_sound(point);
  return reporting_memory(path_, [&] { return engine().nearest(point, count); });
}

void AnyRTree::visit_nearest(const std::uint64_t* point, FunctionRef<bool(const std::uint64_t*)> visit) const {
  const unsigned replacements = handle_.replacements();
  const auto round = [&](std::size_t count) {
    if (handle_.replacements() != replacements) fail_closed();  // By `visit`.
    return nearest(point, count);
  };
  detail::visit_nearest(handle_.share(), point, round, visit);
}

}  // namespace pmtree::detail
