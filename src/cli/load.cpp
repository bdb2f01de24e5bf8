#include "batch_writer.hpp"
#include "commands.hpp"
#include "input_file.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "store.hpp"
#include "text/bad_input.hpp"
#include "text/escape.hpp"

namespace pmtree::cli {
namespace {

/// In a dump, each of an R-tree's entries is a value: its box and its id. The key only numbers them.
RecordType entry_type(const detail::Schema& schema) {
  return {FieldType::key("u64"),
          FieldType::value("raw<" + std::to_string(schema.key_bytes + schema.value_bytes) + ">")};
}

/// What no line of the file is to blame for.
class BadArgument : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Load {
 public:
  explicit Load(const Arguments& arguments)
      : arguments_(arguments), index_(index_name(arguments)), file_(arguments.file), input_(file_.stream()) {}

  Exit run() {
    std::optional<std::string> fault;
    try {
      fault = copy_file();
    } catch (const std::exception& error) {
      fault = escape(error.what());
    }
    if (reader_) {
      for (const std::string& warning : reader_->warnings()) complain("warning: " + file_.name() + ": " + warning);
    }
    if (replaced_ != 0) complain("warning: " + count_of(replaced_, "row") + " repeated a key, and replaced its value");
    return conclude("stored " + count_of(stored_ + (writer_ ? writer_->written() : 0), "record"), fault);
  }

 private:
  /// Returns what was wrong with the input, having stored every record before that.
  std::optional<std::string> copy_file() {
    Progress progress("Loading");
    std::optional<std::string> fault;
    try {
      const ReadOptions options = {arguments_.index.has_value(), arguments_.key_type == "bytes"};
      reader_ = arguments_.is_csv ? read_csv(input_, arguments_.csv) : open_records(input_, options);
      std::optional<Section> section = reader_->next_section();
      destination_.emplace(arguments_);  // Only now, since what writes the file may be opening the store too.
      for (; section; section = reader_->next_section()) {
        choose_index(*section);
        copy_section(*section, progress);
      }
      static_cast<void>(destination_->store());  // The dump of a store without indexes has made none yet.
    } catch (const BadArgument& error) {
      fault = error.what();
    } catch (const BadInput& error) {
      fault = file_.name() + ": line " + std::to_string(reader_ ? reader_->line() : 1) + ": " + error.what();
    }
    if (writer_) writer_->flush();
    if (destination_) destination_->close();
    return fault;
  }

  void choose_index(Section& section) const {
    if (arguments_.index) section.name = index_;
    // Scripts rely on `mdb_dump -s NAME` to fill the index named "".
    if (!section.is_lmdbs_only_named || destination_.value().find(section.name)) return;
    complain("note: the only database, " + quote(section.name) +
             R"(, goes to the index named ""; --index names another)");
    section.name.clear();
  }

  [[nodiscard]] detail::Schema schema_for(const Section& section) const try {
    detail::Schema schema = destination_.value().schema(section);
    if (!section.is_of_a_dump) refuse_rtree(schema);
    return schema;
  } catch (const BadInput& error) {
    throw BadArgument(error.what());
  }

  void copy_section(const Section& section, Progress& progress) {
    const detail::Schema schema = schema_for(section);
    const RecordType type = schema.is_index() ? record_type(schema) : entry_type(schema);
    Record record;
    bool has_record = reader_->read(type, record);  // If that is refused, nothing has been created.
    writer_ = store_in_batches(destination_.value().store_for(section.name, schema), section.name, schema);
    // A column that was taken for unique often is not.
    const bool counts_repeats = arguments_.is_csv && writer_->size() == 0;
    for (; has_record; has_record = reader_->read(type, record)) {
      writer_->add(std::exchange(record, {}));
      progress.report(++read_, input_.bytes_read(), file_.bytes());
    }
    writer_->flush();
    if (counts_repeats) replaced_ = writer_->written() - writer_->size();
    stored_ += std::exchange(writer_, nullptr)->written();
  }

  const Arguments& arguments_;
  std::string index_;
  InputFile file_;
  TextInput input_;
  std::unique_ptr<RecordReader> reader_;
  std::optional<Destination> destination_;
  std::unique_ptr<BatchWriter> writer_;  // Of the present section.
  std::uint64_t read_ = 0;
  std::uint64_t stored_ = 0;  // In the sections before.
  std::uint64_t replaced_ = 0;
};

}  // namespace

Exit load(const Arguments& arguments) { return Load(arguments).run(); }

}  // namespace pmtree::cli
