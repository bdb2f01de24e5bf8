#include <algorithm>

#include "commands.hpp"
#include "output.hpp"
#include "pmtree/detail/engine/any_rtree.hpp"
#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/key_codec.hpp"
#include "progress.hpp"
#include "store.hpp"
#include "text/bad_input.hpp"
#include "text/lmdb_dump.hpp"
#include "text/tab_lines.hpp"

namespace pmtree::cli {
namespace {

/// Prints records in large pieces, and shows progress meanwhile.
class Listing {
 public:
  /// A `total` of 0 is unknown.
  Listing(std::string_view task, std::uint64_t total) : progress_(task, /*prints_output=*/true), total_(total) {}

  /// The text to append one more record to.
  std::string& next_record() {
    if (text_.size() >= kPieceBytes) flush();
    ++records_;
    return text_;
  }

  [[nodiscard]] std::uint64_t records() const { return records_; }

  void flush() {
    print(text_);
    text_.clear();
    progress_.report(records_, records_, total_);
  }

 private:
  static constexpr std::size_t kPieceBytes = std::size_t{64} << 10;

  Progress progress_;
  std::uint64_t total_;
  std::uint64_t records_ = 0;
  std::string text_;
};

/// The encoded keys from `from` up to but not including `to`.
struct KeyRange {
  std::string from;
  std::optional<std::string> to;

  [[nodiscard]] bool contains(std::string_view key) const { return key >= from && (!to || key < *to); }
};

KeyRange range_of(const Arguments& arguments, const FieldType& type) {
  const auto bound = [&](const std::string& argument) { return type.parse_start(text_of(arguments, argument)); };
  KeyRange range;
  if (arguments.from) range.from = bound(*arguments.from);
  if (arguments.to) range.to = bound(*arguments.to);
  if (arguments.prefix) {
    const std::string prefix = bound(*arguments.prefix);
    range.from = std::max(range.from, prefix);
    if (const auto end = detail::end_of_prefix(prefix)) range.to = std::min(range.to.value_or(*end), *end);
  }
  return range;
}

void seek_last_in(detail::AnyIndex::Cursor& cursor, const KeyRange& range) {
  if (!range.to) return cursor.seek_last();
  cursor.seek_for_prev(*range.to);
  if (cursor.valid() && cursor.key() >= *range.to) cursor.prev();
}

void scan_rtree(const Arguments& arguments) {
  if (arguments.from || arguments.to || arguments.prefix || arguments.reverse) {
    throw BadInput("an R-tree's entries have no order, so of scan's options only --limit applies");
  }
  auto tree = detail::AnyRTree::open(arguments.dir, for_reading(arguments));
  Listing listing("Scanning", 0);
  tree.for_each([&](detail::AnyRTree::Record record) {
    if (listing.records() == arguments.limit) return false;
    listing.next_record() += tree.to_text(record) + '\n';
    return true;
  });
  listing.flush();
  tree.close();
}

// Boxes and ids may both repeat, so each entry's key is its place in the dump.
void dump_rtree(const Arguments& arguments) {
  auto tree = detail::AnyRTree::open(arguments.dir, for_reading(arguments));
  const Stats stats = tree.stats();
  print(lmdb_dump_header(stats.file_bytes));
  Listing listing("Dumping", stats.entries);
  tree.for_each([&](detail::AnyRTree::Record record) {
    std::string key;
    KeyCodec<std::uint64_t>::encode(listing.records(), key);
    append_lmdb_record(listing.next_record(), key, {reinterpret_cast<const char*>(record.data()), record.size_bytes()});
    return true;
  });
  listing.flush();
  tree.close();
}

void scan_index(const Arguments& arguments) {
  const auto [type, index] = open_existing_index(arguments, for_reading(arguments));
  const KeyRange range = range_of(arguments, type.key);
  Listing listing("Scanning", 0);
  const auto cursor = index->cursor();
  arguments.reverse ? seek_last_in(*cursor, range) : cursor->seek(range.from);
  while (listing.records() < arguments.limit && cursor->valid() && range.contains(cursor->key())) {
    append_tab_line(listing.next_record(), type, cursor->key(), cursor->value());
    arguments.reverse ? cursor->prev() : cursor->next();
  }
  listing.flush();
  index->close();
}

// Returns how many of the keys LMDB cannot take.
std::uint64_t dump_index(const Arguments& arguments) {
  const auto [type, index] = open_existing_index(arguments, for_reading(arguments));
  const Stats stats = index->stats();
  print(lmdb_dump_header(stats.file_bytes));
  std::uint64_t beyond_lmdb = 0;
  Listing listing("Dumping", stats.entries);
  const auto cursor = index->cursor();
  for (cursor->seek_first(); cursor->valid(); cursor->next()) {
    const std::string_view key = cursor->key();
    if (key.empty() || key.size() > kLmdbMaxKeyBytes) ++beyond_lmdb;
    append_lmdb_record(listing.next_record(), key, cursor->value());
  }
  listing.flush();
  index->close();
  return beyond_lmdb;
}

}  // namespace

Exit scan(const Arguments& arguments) {
  holds_rtree(arguments) ? scan_rtree(arguments) : scan_index(arguments);
  return Exit::done;
}

Exit dump(const Arguments& arguments) {
  std::uint64_t beyond_lmdb = 0;
  if (holds_rtree(arguments)) {
    dump_rtree(arguments);
  } else {
    beyond_lmdb = dump_index(arguments);
  }
  print(std::string(kLmdbDumpEnd) + '\n');
  if (beyond_lmdb != 0) {
    complain("note: the dump is whole, but LMDB takes keys of 1 to 511 bytes only, which rules out " +
             count_of(beyond_lmdb, "key") + " of this store");
  }
  return Exit::done;
}

}  // namespace pmtree::cli
