#include "commands.hpp"
#include "output.hpp"
#include "store.hpp"

namespace pmtree::cli {

Exit put(const Arguments& arguments) {
  const detail::Schema schema = schema_for_writing(arguments);
  const RecordType type = record_type(schema);
  const std::string key = type.key.parse(text_of(arguments, arguments.key));
  const std::string value = type.value.parse(text_of(arguments, arguments.value));
  const auto index = detail::AnyIndex::open(arguments.dir, schema, arguments.options);
  index->put(key, value);
  index->close();
  return Exit::done;
}

Exit get(const Arguments& arguments) {
  const auto [type, index] = open_existing_index(arguments, for_reading(arguments));
  const std::optional<std::string> value = index->get(type.key.parse(text_of(arguments, arguments.key)));
  index->close();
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

Exit erase(const Arguments& arguments) {
  const auto [type, index] = open_existing_index(arguments, existing(arguments));
  const bool erased = index->erase(type.key.parse(text_of(arguments, arguments.key)));
  index->close();
  return erased ? Exit::done : Exit::absent_or_problems;
}

}  // namespace pmtree::cli
