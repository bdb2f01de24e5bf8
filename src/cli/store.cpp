#include "store.hpp"

#include "pmtree/error.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {

detail::Schema new_schema(const Arguments& arguments) {
  detail::Schema schema{"index", arguments.key_type.value_or("bytes"), arguments.value_type.value_or("bytes")};
  const RecordType type = record_type(schema);
  if (!type.key.is_built_in()) throw BadInput(quote(schema.key_type) + " is not a key type; see --help");
  if (!type.value.is_built_in()) throw BadInput(quote(schema.value_type) + " is not a value type; see --help");
  schema.key_bytes = static_cast<std::uint32_t>(type.key.fixed_bytes());
  schema.value_bytes = static_cast<std::uint32_t>(type.value.fixed_bytes());
  return schema;
}

RecordType record_type(const detail::Schema& schema) {
  return {FieldType::key(schema.key_type, schema.key_bytes), FieldType::value(schema.value_type, schema.value_bytes)};
}

detail::Schema schema_for_writing(const Arguments& arguments) {
  detail::Schema schema;
  try {
    schema = detail::read_schema(arguments.dir, for_reading(arguments));
  } catch (const Error& error) {
    if (error.code() == Errc::not_found) return new_schema(arguments);
    throw;
  }
  if (schema.kind != "index")
    throw BadInput(escape(arguments.dir.string()) + " is an R-tree, which the tool only reads");
  // With other types than the recorded ones, the open says so.
  schema.key_type = arguments.key_type.value_or(schema.key_type);
  schema.value_type = arguments.value_type.value_or(schema.value_type);
  return schema;
}

bool holds_rtree(const Arguments& arguments) {
  return detail::read_schema(arguments.dir, for_reading(arguments)).kind == "rtree";
}

OpenIndex open_existing_index(const Arguments& arguments, const Options& options) {
  const detail::Schema schema = detail::read_schema(arguments.dir, for_reading(arguments));
  return {record_type(schema), detail::AnyIndex::open(arguments.dir, schema, options)};
}

Options existing(const Arguments& arguments) {
  Options options = arguments.options;
  options.create_if_missing = false;
  return options;
}

Options for_reading(const Arguments& arguments) {
  Options options = arguments.options;
  options.read_only = true;
  return options;
}

std::string text_of(const Arguments& arguments, const std::string& argument) {
  return arguments.escaped ? unescape(argument) : argument;
}

}  // namespace pmtree::cli
