#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "output.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/store.hpp"
#include "progress.hpp"
#include "store.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

/// For the commands that cover the whole store whichever index is named. A name that it lacks is still a mistake.
Store with_any_index(Store store, const Arguments& arguments) {
  if (arguments.index) static_cast<void>(named_schema(store, arguments));
  return store;
}

std::uint64_t size_of(const Store& store, const std::string& name, const detail::Schema& schema) {
  return schema.is_index() ? detail::AnyIndex::open(store, name, schema)->size()
                           : detail::AnyRTree::open(store, name).size();
}

nlohmann::ordered_json describe(const Arguments& arguments) {
  const Progress progress("Counting");
  const Store store = with_any_index(open_to_read(arguments), arguments);
  const std::string name = index_name(arguments);
  const detail::Schema schema = find_schema(store, name).value_or(detail::Schema::none());
  const Stats stats = store.stats();
  // The counts of events since the open are left out, as the tool's own open has seen none.
  return {{"kind", schema.kind},
          {"key_type", schema.key_type},
          {"value_type", schema.value_type},
          {"durability", to_string(store.durability())},
          {"entries", arguments.index ? size_of(store, name, schema) : stats.entries},
          {"nodes", stats.nodes},
          {"fill", stats.fill},
          {"file_bytes", stats.file_bytes},
          {"used_bytes", stats.used_bytes},
          {"pools", stats.pools},
          {"numa_used_bytes", stats.numa_used_bytes},
          {"indexes", store.names().size()}};
}

Exit print_problems(const std::vector<std::string>& problems) {
  for (const std::string& problem : problems) print(escape(problem) + '\n');
  return problems.empty() ? Exit::done : Exit::absent_or_problems;
}

std::string describe(const detail::Schema& schema, const detail::SalvageReport::KeySpan& keys) {
  std::string text;
  const auto add_end = [&](const std::optional<std::string>& key, std::string_view before, std::string_view open) {
    text += key ? before : open;
    if (key) record_type(schema).key.append_escaped_text(text, *key);
  };
  add_end(keys.first, " between key ", " between the start");
  add_end(keys.last, " and key ", " and the end");
  return text;
}

}  // namespace

Exit list(const Arguments& arguments) {
  const Store store = open_to_read(arguments);
  for (const std::string& name : store.names()) {
    std::string line = escape(name);
    if (arguments.in_detail) {
      const detail::Schema schema = detail::schema_of(store, name);
      for (const std::string& fact : {schema.kind, schema.key_type, schema.value_type}) line += '\t' + escape(fact);
      line += '\t' + std::to_string(size_of(store, name, schema));
    }
    print(line += '\n');
  }
  return Exit::done;
}

Exit drop(const Arguments& arguments) {
  const Progress progress("Dropping");
  Store store = open_to_change(arguments);
  const bool dropped = store.drop(index_name(arguments));
  store.close();
  return dropped ? Exit::done : Exit::absent_or_problems;
}

Exit stat(const Arguments& arguments) {
  const nlohmann::ordered_json facts = describe(arguments);
  if (arguments.json) {
    print(facts.dump(2, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + '\n');
    return Exit::done;
  }
  constexpr std::size_t kNameColumns = 17;
  for (const auto& fact : facts.items()) {
    const auto& value = fact.value();
    print(fact.key() + std::string(kNameColumns - fact.key().size(), ' ') +
          (value.is_string() ? escape(value.get<std::string>()) : value.dump()) + '\n');
  }
  return Exit::done;
}

Exit check(const Arguments& arguments) {
  CheckReport report;
  try {
    const Progress progress("Checking");
    report = with_any_index(open_to_read(arguments), arguments).check();
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    report.problems.emplace_back(error.what());
  }
  const Exit exit = print_problems(report.problems);
  print(report.ok() ? "ok\n" : "found " + count_of(report.problems.size(), "problem") + '\n');
  return exit;
}

Exit backup(const Arguments& arguments) {
  const Progress progress("Copying");
  with_any_index(open_to_read(arguments), arguments).backup(arguments.new_dir);
  return Exit::done;
}

Exit compact(const Arguments& arguments) {
  const Progress progress("Compacting");
  Store store = with_any_index(open_to_change(arguments), arguments);
  store.compact();
  store.close();
  return Exit::done;
}

Exit salvage(const Arguments& arguments) {
  detail::SalvageOptions options = {arguments.options.numa_dirs};
  if (arguments.key_type || arguments.value_type) options.schema = new_schema(arguments, {});
  const detail::SalvageReport report = [&] {
    const Progress progress("Salvaging");
    return detail::salvage(arguments.dir, arguments.new_dir, options);
  }();
  for (const auto& [text, keys, index] : report.problems) {
    std::string line = escape(text);
    if (index && !index->empty()) line += " in the index " + quote(*index);
    if (keys) line += describe(index ? report.indexes.at(*index) : detail::Schema::none(), *keys);
    print(line += '\n');
  }
  print("copied " + count_of(report.records, "record") +
        (report.doubtful_records != 0 ? ", " + std::to_string(report.doubtful_records) + " of them doubtful\n" : "\n"));
  return report.problems.empty() ? Exit::done : Exit::absent_or_problems;
}

}  // namespace pmtree::cli
