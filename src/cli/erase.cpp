#include "batch_writer.hpp"
#include "commands.hpp"
#include "input_file.hpp"
#include "key_range.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "store.hpp"
#include "text/bad_input.hpp"
#include "text/tab_lines.hpp"

namespace pmtree::cli {
namespace {

Exit erase_key(const Arguments& arguments) {
  Store store = open_to_change(arguments);
  const auto [type, index] = open_index(store, arguments);
  const bool erased = index->erase(type.key.parse(text_of(arguments, arguments.key.value())));
  store.close();
  return erased ? Exit::done : Exit::absent_or_problems;
}

std::uint64_t erase_in(detail::AnyIndex& index, const KeyRange& range) {
  // The bounds may be parts of keys, or open. The first and the last key between them are whole ones.
  const auto cursor = index.key_cursor();
  range.seek_first(*cursor);
  if (!range.holds(*cursor)) return 0;
  const std::string first(cursor->key());
  range.seek_last(*cursor);
  const std::string last(cursor->key());
  const Progress progress("Erasing");
  const std::uint64_t before_last = index.erase_range(first, last);
  return before_last + (index.erase(last) ? 1 : 0);
}

Exit erase_range(const Arguments& arguments) {
  // An unset variable in a script would otherwise empty the index.
  if (arguments.prefix == "" || (arguments.from == "" && !arguments.to && !arguments.prefix)) {
    throw BadInput("an empty --prefix or --from matches every key; to remove them all, use `pmtree drop`");
  }
  Store store = open_to_change(arguments);
  const auto [type, index] = open_index(store, arguments);
  const std::uint64_t erased = erase_in(*index, KeyRange(arguments, type.key));
  store.close();
  print("erased " + count_of(erased, "record") + '\n');
  return Exit::done;
}

Exit erase_listed(const Arguments& arguments) {
  InputFile file("-");
  TextInput input(file.stream());
  static_cast<void>(input.start());  // Before the store is opened, since what lists the keys may be opening it too.
  Store store = open_to_change(arguments);
  const detail::Schema schema = named_schema(store, arguments);
  refuse_rtree(schema);
  const RecordType type = record_type(schema);
  const auto writer = erase_in_batches(store, index_name(arguments), schema);
  const auto reader = read_key_lines(input);
  const std::uint64_t before = writer->size();
  std::optional<std::string> fault;
  try {
    Progress progress("Erasing");
    for (Record record; reader->read(type, record); record = {}) {
      writer->add(std::move(record));
      progress.report(writer->written(), 0, 0);
    }
  } catch (const BadInput& error) {
    fault = file.name() + ": line " + std::to_string(reader->line()) + ": " + error.what();
  }
  writer->flush();
  const std::uint64_t erased = before - writer->size();
  store.close();
  const std::string of_keys = erased == writer->written() ? "" : " for " + count_of(writer->written(), "key");
  return conclude("erased " + count_of(erased, "record") + of_keys, fault);
}

}  // namespace

Exit erase(const Arguments& arguments) {
  const bool has_range = KeyRange::is_given(arguments);
  if (int{arguments.key.has_value()} + int{has_range} + int{arguments.keys_from_stdin} != 1) {
    throw BadInput("erase takes one of a KEY, a range, and --stdin; see --help");
  }
  if (arguments.key) return erase_key(arguments);
  return has_range ? erase_range(arguments) : erase_listed(arguments);
}

}  // namespace pmtree::cli
