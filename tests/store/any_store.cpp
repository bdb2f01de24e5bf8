#include "store/any_store.hpp"

#include <bit>
#include <cstring>
#include <map>

#include "pmtree/detail/engine/any_index.hpp"
#include "pmtree/detail/engine/batch.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "support/crash_simulator.hpp"

namespace pmtree::testing {
namespace {

using detail::PackedLayout;
using detail::WordLayout;

constexpr auto kPlane = detail::spatial::Shape::of<2, double>();
using Entry = std::array<std::uint64_t, kPlane.record_words()>;

std::string bytes_of(std::span<const std::uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

std::string key_of(const std::string& name, std::uint64_t number) {
  if (name.starts_with('r')) {
    const auto x = std::bit_cast<std::uint64_t>(static_cast<double>(1 + number * 37 % 1000));
    const auto y = std::bit_cast<std::uint64_t>(static_cast<double>(1 + number * 91 % 997));
    return name + '/' + bytes_of(Entry{x, y, x, y, number});
  }
  if (name.starts_with('w')) return name + '/' + std::string(detail::WordBytes(number).first(8));
  return name + "/key" + std::to_string(1'000'000 + number);
}

/// The writes to one index.
struct Part {
  std::shared_ptr<detail::Table> table;
  std::tuple<detail::WriteList<WordLayout>, detail::WriteList<PackedLayout>> writes;
};

}  // namespace

detail::Schema schema_for(const std::string& name) {
  if (name.starts_with('r')) return detail::spatial::schema_for(kPlane);
  if (name.starts_with('w')) return {"index", "u64", "u64", 8, 8};
  return {"index", "bytes", "bytes"};
}

Change creation_of(const std::string& name) { return {name, schema_for(name).describe()}; }

Change put_of(const std::string& name, std::uint64_t number, std::uint64_t serial, std::size_t extra) {
  if (name.starts_with('r')) return {key_of(name, number), ""};
  if (name.starts_with('w')) return {key_of(name, number), bytes_of({&serial, 1})};
  return {key_of(name, number), std::to_string(serial).append(extra, static_cast<char>('a' + serial % 26))};
}

Change erase_of(const std::string& name, std::uint64_t number) { return {key_of(name, number), {}}; }

std::vector<Change> puts_of(const std::string& name, std::uint64_t first, std::uint64_t end, std::size_t extra) {
  std::vector<Change> changes;
  for (std::uint64_t number = first; number < end; ++number) changes.push_back(put_of(name, number, ~number, extra));
  return changes;
}

std::vector<Change> drop_of(const std::string& name, const Contents& contents) {
  std::vector<Change> changes;
  for (const auto& [key, value] : contents) {
    if (key == name || key.starts_with(name + '/')) changes.push_back({key, {}});
  }
  return changes;
}

void carry_out(Store& store, const std::vector<Change>& changes) {
  std::map<std::string, Part> parts;
  for (const Change& change : changes) {
    const std::string name = change.key.substr(0, change.key.find('/'));
    const detail::Schema schema = schema_for(name);
    Part& part = parts[name];
    if (part.table == nullptr) part.table = detail::engine_of(store).table(name, schema);
    if (name == change.key) continue;
    const std::string_view key = std::string_view(change.key).substr(name.size() + 1);
    if (schema.is_index()) {
      const detail::Change bytes = {key, change.value ? std::string_view(*change.value) : "", !change.value};
      detail::with_layout(schema, [&]<class Layout>(Layout) {
        std::get<detail::WriteList<Layout>>(part.writes).add(detail::to_write<Layout>(bytes));
      });
      continue;
    }
    Entry entry;
    std::memcpy(entry.data(), key.data(), sizeof entry);
    detail::AnyRTree tree(store, name, kPlane);
    change.value ? tree.insert(entry.data()) : static_cast<void>(tree.erase(entry.data()));
  }

  std::vector<detail::AnyBatchPart> batch;
  for (const auto& named : parts) {
    const Part& part = named.second;
    if (!schema_for(named.first).is_index()) continue;
    detail::with_layout(schema_for(named.first), [&]<class Layout>(Layout) {
      batch.emplace_back(detail::BatchPart<Layout>{static_cast<detail::IndexEngine<Layout>*>(part.table.get()),
                                                   &std::get<detail::WriteList<Layout>>(part.writes)});
    });
  }
  detail::apply_batch(batch);
}

void carry_out(Store& store, Contents& model, const std::vector<Change>& changes) {
  carry_out(store, changes);
  for (const auto& [key, value] : changes) {
    model.insert({key.substr(0, key.find('/')), schema_for(key).describe()});
    value ? static_cast<void>(model[key] = *value) : static_cast<void>(model.erase(key));
  }
}

void drop(Store& store, Contents& model, const std::string& name) {
  require(store.drop(name) == model.contains(name), "drop() is wrong about whether the index exists");
  for (const Change& change : drop_of(name, model)) model.erase(change.key);
}

Contents contents_of(const Store& store) {
  Contents contents;
  for (const std::string& name : store.names()) {
    const detail::Schema schema = detail::schema_of(store, name);
    const std::string prefix = name.empty() ? "" : name + '/';
    if (!name.empty()) contents[name] = schema.describe();
    std::uint64_t count = 0;
    if (schema.is_index()) {
      const auto cursor = detail::AnyIndex::open(store, name, schema)->cursor();
      for (cursor->seek_first(); cursor->valid(); cursor->next(), ++count) {
        contents.emplace(prefix + std::string(cursor->key()), cursor->value());
      }
    } else {
      detail::AnyRTree::open(store, name).for_each([&](detail::AnyRTree::Record record) {
        contents.emplace(prefix + bytes_of(record), "");
        return ++count != 0;
      });
    }
    require(detail::engine_of(store).table(name, schema)->size() == count, "size() is wrong");
  }
  return contents;
}

}  // namespace pmtree::testing
