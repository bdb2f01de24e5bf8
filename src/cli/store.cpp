#include "store.hpp"

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "pmtree/detail/storage/directory.hpp"
#include "pmtree/error.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

bool holds_a_store(const std::filesystem::path& dir) {
  try {
    static_cast<void>(detail::read_built_in_schema(dir));
    return true;
  } catch (const Error& error) {
    if (error.code() == Errc::not_found) return false;
    throw;
  }
}

}  // namespace

std::string text_of(const Arguments& arguments, const std::string& argument) {
  return arguments.escaped ? unescape(argument) : argument;
}

std::string index_name(const Arguments& arguments) { return text_of(arguments, arguments.index.value_or("")); }

Store open_to_read(const Arguments& arguments) {
  Options options = arguments.options;
  options.read_only = true;
  return Store::open(arguments.dir, options);
}

Store open_to_change(const Arguments& arguments) {
  Options options = arguments.options;
  options.create_if_missing = false;
  return Store::open(arguments.dir, options);
}

std::optional<detail::Schema> find_schema(const Store& store, std::string_view name) {
  return detail::engine_of(store).schema_of(name);
}

detail::Schema named_schema(const Store& store, const Arguments& arguments) {
  const std::string name = index_name(arguments);
  if (std::optional<detail::Schema> schema = find_schema(store, name)) return std::move(*schema);
  throw BadInput(escape(arguments.dir.string()) + " has no index " + quote(name) +
                 "; `pmtree list` shows its names, and --index takes one");
}

detail::Schema new_schema(const Arguments& arguments, const TypeNames& in_file) {
  const FieldType key = FieldType::key(arguments.key_type.value_or(in_file.key));
  const FieldType value = FieldType::value(arguments.value_type.value_or(in_file.value));
  if (const auto shape = detail::spatial::shape_named(key.name())) return detail::spatial::schema_for(*shape);
  // Only a dump tells the size of a key of the user's own type.
  if (!key.is_built_in() && key.name() != in_file.key)
    throw BadInput(quote(key.name()) + " is not a key type; see --help");
  if (!value.is_built_in()) throw BadInput(quote(value.name()) + " is not a value type; see --help");
  return {"index", key.name(), value.name(),
          key.is_built_in() ? static_cast<std::uint32_t>(key.fixed_bytes()) : in_file.key_bytes,
          static_cast<std::uint32_t>(value.fixed_bytes())};
}

TypeNames type_names(const detail::Schema& schema) {
  const bool name_tells_size = !schema.is_index() || FieldType::key(schema.key_type).is_built_in();
  return {schema.key_type, schema.value_type, name_tells_size ? 0 : schema.key_bytes};
}

RecordType record_type(const detail::Schema& schema) {
  return {FieldType::key(schema.key_type, schema.key_bytes), FieldType::value(schema.value_type, schema.value_bytes)};
}

void refuse_rtree(const detail::Schema& schema) {
  if (!schema.is_index())
    throw BadInput("that is an R-tree, which has no keys; it can be scanned, dumped, and loaded from a dump");
}

OpenIndex open_index(const Store& store, const Arguments& arguments) {
  const detail::Schema schema = named_schema(store, arguments);
  refuse_rtree(schema);
  return {record_type(schema), detail::AnyIndex::open(store, index_name(arguments), schema)};
}

Destination::Destination(const Arguments& arguments) : arguments_(arguments) {
  if (holds_a_store(arguments.dir)) static_cast<void>(store());
}

std::optional<detail::Schema> Destination::find(std::string_view name) const {
  return store_ ? find_schema(*store_, name) : std::nullopt;
}

detail::Schema Destination::schema(const Section& section) const {
  const TypeNames in_file = section.types.value_or(TypeNames());
  const std::optional<detail::Schema> existing = find(section.name);
  const auto contradicts = [](const std::optional<std::string>& given, const std::string& dumped) {
    return given && given != dumped;
  };
  if (section.is_one_of_many && section.types && !section.types_are_a_default &&
      (contradicts(arguments_.key_type, in_file.key) || contradicts(arguments_.value_type, in_file.value))) {
    throw BadInput("the dump has several indexes, with their types; to give one others, dump it alone with --index");
  }
  if (!existing) return new_schema(arguments_, in_file);
  const auto require_match = [&](const std::string& own, const std::optional<std::string>& given,
                                 const std::string& dumped, const std::string& flag) {
    const std::string is = "the index " + quote(section.name) + " is " + escape(existing->describe());
    if (given && given != own) throw BadInput(is + ", so " + flag + " cannot be " + escape(*given));
    // Strings take any bytes. Another type would give them another meaning.
    if (given || !section.types || section.types_are_a_default || own == dumped || own == "bytes") return;
    throw BadInput(is + ", but the dump has " + escape(dumped) + "; to take its bytes as they are, pass " + flag +
                   " '" + escape(own) + "'");
  };
  require_match(existing->key_type, arguments_.key_type, in_file.key, "--key-type");
  require_match(existing->value_type, arguments_.value_type, in_file.value, "--value-type");
  return *existing;
}

Store& Destination::store_for(std::string_view name, const detail::Schema& schema) {
  if (name.size() > detail::kMaxNameBytes) throw BadInput("the name " + quote(name) + " is longer than 255 bytes");
  // As Index::open does, which puts the types into every pool's header, where salvage can find them.
  if (!store_ && name.empty()) detail::TableHandle(arguments_.dir, schema, arguments_.options, {}).close();
  return store();
}

Store& Destination::store() {
  if (!store_) store_ = Store::open(arguments_.dir, arguments_.options);
  return *store_;
}

void Destination::close() {
  if (store_) store_->close();
}

}  // namespace pmtree::cli
