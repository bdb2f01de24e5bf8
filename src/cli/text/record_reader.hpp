#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "text/field_type.hpp"
#include "text/text_input.hpp"

namespace pmtree::cli {

/// A key and a value as the store holds them.
struct Record {
  std::string key;
  std::string value;
};

/// What the records of an index must look like.
struct RecordType {
  FieldType key;
  FieldType value;
};

/// The names of an index's types, as the store records them.
struct TypeNames {
  std::string key = "bytes";
  std::string value = "bytes";
  std::uint32_t key_bytes = 0;  ///< For a key of the user's own type, whose name does not tell its size.
};

/// A run of records that belong in one index. A dump has one for each database, and other files have just one.
struct Section {
  std::string name;
  std::optional<TypeNames> types;  ///< Those that the file gives.
  /// Whether `types` only suits the records, so that any other type which the reader can fill will do as well.
  bool types_are_a_default = false;
  bool is_of_a_dump = false;
  bool is_one_of_many = false;  ///< As far as the file has told.
  bool is_lmdbs_only_named = false;
};

/// What the command line says about the file.
struct ReadOptions {
  bool has_destination = false;  ///< The records go to one index, whatever the file calls it.
  bool takes_any_order = false;  ///< Keys that LMDB ordered in a way of its own may be stored as plain bytes.
};

/// Streams the records of a file. Everything here throws BadInput, about `line()`.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  /// Starts the next section, once all of the one before has been read.
  virtual std::optional<Section> next_section() {
    return std::exchange(has_started_, true) ? std::nullopt : std::optional(Section());
  }

  /// Reads the section's next record, or returns false after the last.
  virtual bool read(const RecordType& type, Record& record) = 0;

  /// From 1.
  [[nodiscard]] virtual std::uint64_t line() const = 0;

  /// About text that was read, but perhaps not as its author meant it. Each names its line, and each kind comes once.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 protected:
  void warn(const std::string& text, std::uint64_t at_line) {
    warnings_.push_back("line " + std::to_string(at_line) + ": " + text);
  }
  void warn(const std::string& text) { warn(text, line()); }

 private:
  bool has_started_ = false;
  std::vector<std::string> warnings_;
};

/// Tells an LMDB dump from tab-separated lines by the first line that is not blank.
[[nodiscard]] std::unique_ptr<RecordReader> open_records(TextInput& input, const ReadOptions& options = {});

}  // namespace pmtree::cli
