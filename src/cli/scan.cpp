#include "commands.hpp"
#include "json_lines.hpp"
#include "key_range.hpp"
#include "listing.hpp"
#include "store.hpp"
#include "text/bad_input.hpp"
#include "text/tab_lines.hpp"

namespace pmtree::cli {
namespace {

void scan_rtree(const Store& store, const Arguments& arguments, Listing& listing) {
  if (KeyRange::is_given(arguments) || arguments.reverse || arguments.keys_only) {
    throw BadInput("an R-tree's entries have no keys and no order, so of scan's options only --limit and --json apply");
  }
  const auto tree = detail::AnyRTree::open(store, index_name(arguments));
  tree.for_each([&](detail::AnyRTree::Record record) {
    if (listing.records() == arguments.limit) return false;
    const std::string text = tree.to_text(record);
    listing.next_record() += (arguments.json ? entry_as_json(text) : text) + '\n';
    return true;
  });
}

void scan_index(const Store& store, const Arguments& arguments, Listing& listing) {
  const auto [type, index] = open_index(store, arguments);
  const KeyRange range(arguments, type.key);
  const auto cursor = arguments.keys_only ? index->key_cursor() : index->cursor();
  arguments.reverse ? range.seek_last(*cursor) : range.seek_first(*cursor);
  while (listing.records() < arguments.limit && range.holds(*cursor)) {
    std::string& out = listing.next_record();
    if (arguments.json) {
      append_json_line(out, type, cursor->key(), arguments.keys_only ? std::nullopt : std::optional(cursor->value()));
    } else if (arguments.keys_only) {
      append_key_line(out, type.key, cursor->key());
    } else {
      append_tab_line(out, type, cursor->key(), cursor->value());
    }
    arguments.reverse ? cursor->prev() : cursor->next();
  }
}

}  // namespace

Exit scan(const Arguments& arguments) {
  const Store store = open_to_read(arguments);
  Listing listing("Scanning", 0);
  named_schema(store, arguments).is_index() ? scan_index(store, arguments, listing)
                                            : scan_rtree(store, arguments, listing);
  listing.flush();
  return Exit::done;
}

}  // namespace pmtree::cli
