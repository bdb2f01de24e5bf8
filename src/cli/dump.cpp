#include <vector>

#include "commands.hpp"
#include "listing.hpp"
#include "pmtree/key_codec.hpp"
#include "store.hpp"
#include "text/escape.hpp"
#include "text/lmdb_dump.hpp"

namespace pmtree::cli {
namespace {

// Boxes and ids may both repeat, so each entry's key is its place in the R-tree's dump.
void dump_rtree(const detail::AnyRTree& tree, Listing& listing) {
  std::uint64_t place = 0;
  tree.for_each([&](detail::AnyRTree::Record record) {
    append_lmdb_record(listing.next_record(), encode_key(place++),
                       {reinterpret_cast<const char*>(record.data()), record.size_bytes()});
    return true;
  });
}

/// Returns how many of the keys LMDB cannot take.
std::uint64_t dump_index(detail::AnyIndex& index, Listing& listing) {
  std::uint64_t beyond_lmdb = 0;
  index.for_each([&](std::string_view key, std::string_view value) {
    if (key.empty() || key.size() > kLmdbMaxKeyBytes) ++beyond_lmdb;
    append_lmdb_record(listing.next_record(), key, value);
  });
  return beyond_lmdb;
}

/// Returns the same.
std::uint64_t dump_all(const Store& store, const std::vector<std::string>& names, bool is_whole_store) {
  const Stats stats = store.stats();
  const std::string end = std::string(kLmdbDumpEnd) + '\n';
  Listing listing("Dumping", is_whole_store ? stats.entries : 0);
  std::uint64_t beyond_lmdb = 0;
  if (names.empty()) listing.add(lmdb_header_text("", {}, 0, stats.file_bytes) + end);
  // The index named "" comes first, as it must: mdb_load puts a database without a name into the one before it.
  for (std::uint64_t left = names.size(); const std::string& name : names) {
    const detail::Schema schema = detail::schema_of(store, name);
    listing.add(lmdb_header_text(name, type_names(schema), left--, stats.file_bytes));
    if (schema.is_index()) {
      beyond_lmdb += dump_index(*detail::AnyIndex::open(store, name, schema), listing);
    } else {
      dump_rtree(detail::AnyRTree::open(store, name), listing);
    }
    listing.add(end);
  }
  listing.flush();
  return beyond_lmdb;
}

}  // namespace

Exit dump(const Arguments& arguments) {
  const Store store = open_to_read(arguments);
  if (arguments.index) static_cast<void>(named_schema(store, arguments));
  const std::vector<std::string> names = arguments.index ? std::vector{index_name(arguments)} : store.names();
  if (const std::uint64_t beyond_lmdb = dump_all(store, names, !arguments.index); beyond_lmdb != 0) {
    complain("note: the dump is whole, but LMDB takes keys of 1 to 511 bytes only, which rules out " +
             count_of(beyond_lmdb, "key") + " of this store");
  }
  for (const std::string& name : names) {
    if (!is_lmdb_name(name)) complain("note: LMDB will get the name " + quote(name) + " with its escapes as text");
  }
  return Exit::done;
}

}  // namespace pmtree::cli
