#include "commands.hpp"
#include "input_file.hpp"
#include "output.hpp"
#include "store.hpp"
#include "text/bad_input.hpp"

namespace pmtree::cli {
namespace {

/// The exact bytes of the file.
std::string contents_of(const std::string& path) {
  const FieldType any = FieldType::value("bytes");
  InputFile file(path);
  if (file.bytes() > any.max_bytes()) any.refuse_too_long();
  TextInput input(file.stream());
  std::string bytes;
  bytes.reserve(file.bytes());
  try {
    for (std::string_view piece; !(piece = input.take()).empty(); bytes += piece) {
      if (bytes.size() + piece.size() > any.max_bytes()) any.refuse_too_long();
    }
  } catch (const BadInput& error) {
    throw BadInput(file.name() + ": " + error.what());
  }
  return bytes;
}

}  // namespace

Exit put(const Arguments& arguments) {
  if (arguments.value.has_value() == arguments.value_file.has_value()) {
    throw BadInput("put takes either a VALUE or --value-file; see --help");
  }
  // The file comes first, since what writes it may be using the store.
  std::string value = arguments.value_file ? contents_of(*arguments.value_file) : text_of(arguments, *arguments.value);
  Destination destination(arguments);
  const std::string name = index_name(arguments);
  const detail::Schema schema = destination.schema({name, {}});
  refuse_rtree(schema);
  const RecordType type = record_type(schema);
  const std::string key = type.key.parse(text_of(arguments, arguments.key.value()));
  if (!arguments.value_file) {
    value = type.value.parse(std::move(value));
  } else if (type.value.is_number()) {
    throw BadInput("--value-file stores bytes as they are, and the values here are numbers; give one as VALUE");
  }
  type.value.validate(value);
  detail::AnyIndex::open(destination.store_for(name, schema), name, schema)->put(key, value);
  destination.close();
  return Exit::done;
}

Exit get(const Arguments& arguments) {
  const Store store = open_to_read(arguments);
  const auto [type, index] = open_index(store, arguments);
  const std::optional<std::string> value = index->get(type.key.parse(text_of(arguments, arguments.key.value())));
  if (!value) return Exit::absent_or_problems;
  if (arguments.raw) {
    print(*value);
  } else {
    std::string line;
    type.value.append_escaped_text(line, *value);
    print(line += '\n');
  }
  return Exit::done;
}

}  // namespace pmtree::cli
