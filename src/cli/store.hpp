#pragma once

#include <memory>
#include <optional>
#include <string>

#include "commands.hpp"
#include "pmtree/detail/engine/any_index.hpp"
#include "text/record_reader.hpp"

namespace pmtree::cli {

/// An open index, and how its records are written as text.
struct OpenIndex {
  RecordType type;
  std::unique_ptr<detail::AnyIndex> index;
};

[[nodiscard]] RecordType record_type(const detail::Schema& schema);

/// The schema of an index with the types that the arguments name.
[[nodiscard]] detail::Schema new_schema(const Arguments& arguments);

/// The schema of the store that the arguments name. If there is none yet, that of the one to create.
[[nodiscard]] detail::Schema schema_for_writing(const Arguments& arguments);

[[nodiscard]] bool holds_rtree(const Arguments& arguments);

[[nodiscard]] OpenIndex open_existing_index(const Arguments& arguments, const Options& options);

/// The options for a store that must be there already.
[[nodiscard]] Options existing(const Arguments& arguments);

/// Those for a command that only reads, and so can run beside the store's writer.
[[nodiscard]] Options for_reading(const Arguments& arguments);

/// An argument's text, unescaped if the command line asks for that.
[[nodiscard]] std::string text_of(const Arguments& arguments, const std::string& argument);

}  // namespace pmtree::cli
