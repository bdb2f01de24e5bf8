#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>
#include <vector>

#include "commands.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "store.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

/// Stores records in batches, as a batch costs a few syncs whatever its size. It opens the store as late as it can, so
/// that a file which is refused at its start leaves no new store behind.
class BatchWriter {
 public:
  BatchWriter(const Arguments& arguments, detail::Schema schema) : arguments_(arguments), schema_(std::move(schema)) {}

  void add(Record record) {
    open();
    pending_bytes_ += record.key.size() + record.value.size();
    pending_.push_back(std::move(record));
    if (pending_.size() == kBatchRecords || pending_bytes_ >= kBatchBytes) flush();
  }

  void open() {
    if (!index_) index_ = detail::AnyIndex::open(arguments_.dir, schema_, arguments_.options);
  }

  void close() {
    if (!index_) return;
    flush();
    index_->close();
  }

  [[nodiscard]] std::uint64_t stored() const { return stored_; }

 private:
  static constexpr std::size_t kBatchRecords = 100'000;
  static constexpr std::size_t kBatchBytes = std::size_t{16} << 20;

  void flush() {
    std::vector<detail::AnyIndex::Change> changes;
    changes.reserve(pending_.size());
    for (const Record& record : pending_) changes.push_back({record.key, record.value});
    index_->apply(changes);
    stored_ += pending_.size();
    pending_.clear();
    pending_bytes_ = 0;
  }

  const Arguments& arguments_;
  detail::Schema schema_;
  std::unique_ptr<detail::AnyIndex> index_;
  std::vector<Record> pending_;
  std::size_t pending_bytes_ = 0;
  std::uint64_t stored_ = 0;
};

struct Source {
  std::string name;
  std::istream& stream;
  std::uint64_t bytes;  ///< 0 if unknown.
};

/// Returns what was wrong with the input, having stored every record before that.
std::optional<std::string> copy_records(const Source& source, const RecordType& type, BatchWriter& writer) {
  Progress progress("Loading");
  TextInput input(source.stream);
  std::optional<std::string> fault;
  try {
    const auto reader = open_records(input);
    std::uint64_t records = 0;
    for (Record record; reader->read(type, record); record = {}) {
      writer.add(std::move(record));
      progress.report(++records, input.bytes_read(), source.bytes);
    }
    writer.open();
  } catch (const BadInput& error) {
    fault = escape(source.name) + ": line " + std::to_string(input.line()) + ": " + error.what();
  }
  writer.close();
  return fault;
}

Exit load_from(const Source& source, const Arguments& arguments) {
  const detail::Schema schema = schema_for_writing(arguments);
  BatchWriter writer(arguments, schema);
  std::optional<std::string> fault;
  try {
    fault = copy_records(source, record_type(schema), writer);
  } catch (const std::exception& error) {
    fault = escape(error.what());
  }
  const std::string stored = "stored " + count_of(writer.stored(), "record");
  if (!fault) {
    print(stored + '\n');
    return Exit::done;
  }
  complain(*fault);
  complain(stored + " before that");
  return Exit::failure;
}

}  // namespace

Exit load(const Arguments& arguments) {
  if (arguments.file == "-") return load_from({"standard input", std::cin, 0}, arguments);
  std::ifstream file(arguments.file, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot open " + arguments.file);
  std::error_code not_a_plain_file;
  const std::uint64_t bytes = std::filesystem::file_size(arguments.file, not_a_plain_file);
  return load_from({arguments.file, file, not_a_plain_file ? 0 : bytes}, arguments);
}

}  // namespace pmtree::cli
