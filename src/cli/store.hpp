#pragma once

// From the command line to a store, an index and its types.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "commands.hpp"
#include "pmtree/detail/engine/any_index.hpp"
#include "pmtree/store.hpp"
#include "text/record_reader.hpp"

namespace pmtree::cli {

/// An argument's text, unescaped if the command line asks for that.
[[nodiscard]] std::string text_of(const Arguments& arguments, const std::string& argument);
[[nodiscard]] std::string index_name(const Arguments& arguments);

/// Read-only, and so also beside the store's writer.
[[nodiscard]] Store open_to_read(const Arguments& arguments);
/// The store must be there already.
[[nodiscard]] Store open_to_change(const Arguments& arguments);

[[nodiscard]] std::optional<detail::Schema> find_schema(const Store& store, std::string_view name);
/// That of the index or R-tree that the arguments name, which must exist.
[[nodiscard]] detail::Schema named_schema(const Store& store, const Arguments& arguments);
/// That of a new index or R-tree with the types that the arguments name, or else a file does.
[[nodiscard]] detail::Schema new_schema(const Arguments& arguments, const TypeNames& in_file);
[[nodiscard]] TypeNames type_names(const detail::Schema& schema);
[[nodiscard]] RecordType record_type(const detail::Schema& schema);
void refuse_rtree(const detail::Schema& schema);

/// An open index, and how its records are written as text.
struct OpenIndex {
  RecordType type;
  std::unique_ptr<detail::AnyIndex> index;
};
[[nodiscard]] OpenIndex open_index(const Store& store, const Arguments& arguments);

/// The store that `put` or `load` writes. One that is missing is created as late as can be, so that input which is
/// refused leaves none behind.
class Destination {
 public:
  explicit Destination(const Arguments& arguments);

  [[nodiscard]] std::optional<detail::Schema> find(std::string_view name) const;
  /// The types that the section's index has or will have: the arguments', or else its own, or else the file's.
  [[nodiscard]] detail::Schema schema(const Section& section) const;
  /// The store, in which that index is about to be opened.
  [[nodiscard]] Store& store_for(std::string_view name, const detail::Schema& schema);
  [[nodiscard]] Store& store();
  void close();

 private:
  const Arguments& arguments_;
  std::optional<Store> store_;
};

}  // namespace pmtree::cli
