#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "text/field_type.hpp"
#include "text/text_input.hpp"

namespace pmtree::cli {

/// A key and a value as the store holds them.
struct Record {
  std::string key;
  std::string value;
};

/// What the records of a store must look like.
struct RecordType {
  FieldType key;
  FieldType value;
};

/// Streams the records of a file. Everything here throws BadInput, about the line that the input is then on.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  /// Reads the next record, or returns false after the last.
  virtual bool read(const RecordType& type, Record& record) = 0;
};

/// Tells an LMDB dump from tab-separated lines by the first line that is not blank, and reads a dump's header.
[[nodiscard]] std::unique_ptr<RecordReader> open_records(TextInput& input);

}  // namespace pmtree::cli
