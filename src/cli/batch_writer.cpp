#include "batch_writer.hpp"

#include <cstring>
#include <optional>
#include <vector>

#include "pmtree/detail/engine/any_index.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"
#include "pmtree/detail/spatial/tree.hpp"
#include "text/bad_input.hpp"

namespace pmtree::cli {
namespace {

class IndexWriter final : public BatchWriter {
 public:
  IndexWriter(std::unique_ptr<detail::AnyIndex> index, bool erases) : index_(std::move(index)), erases_(erases) {}

  std::uint64_t size() override { return index_->size(); }

 private:
  void hold(Record record) override { records_.push_back(std::move(record)); }

  void commit() override {
    std::vector<detail::AnyIndex::Change> changes;
    changes.reserve(records_.size());
    for (const auto& [key, value] : records_) {
      changes.push_back({key, erases_ ? std::nullopt : std::optional<std::string_view>(value)});
    }
    try {
      index_->apply(changes);
    } catch (const Error& error) {
      // A full store may have no room for a batch, but always has room to erase one key.
      if (!erases_ || error.code() != Errc::no_space) throw;
      for (const Record& record : records_) index_->erase(record.key);
    }
    records_.clear();
  }

  std::unique_ptr<detail::AnyIndex> index_;
  bool erases_;
  std::vector<Record> records_;
};

class RTreeWriter final : public BatchWriter {
 public:
  RTreeWriter(const Store& store, std::string_view name, detail::spatial::Shape shape)
      : shape_(shape), tree_(store, name, shape), words_(shape.record_words()) {}

  std::uint64_t size() override { return tree_.size(); }

 private:
  void hold(Record record) override {
    require_fit(record.value);
    std::memcpy(words_.data(), record.value.data(), words_.size() * sizeof(std::uint64_t));
    if (!batch_) batch_ = std::make_shared<detail::TransactionState>(detail::engine_of(tree_.store()));
    try {
      detail::RTreeViewpoint(tree_.handle(), batch_).insert(words_.data());
    } catch (const Error& error) {
      if (error.code() != Errc::invalid_argument) throw;
      throw BadInput("the box is inverted or has a NaN");
    }
  }

  void commit() override {
    std::optional<detail::Turns::Turn> no_turn;
    // It has read nothing, so it cannot conflict.
    if (!std::exchange(batch_, nullptr)->commit(no_turn)) throw std::logic_error("a batch of inserts has conflicted");
  }

  /// Narrow coordinates are stored in 32 bits, and a program would read back only the lowest of those.
  void require_fit(std::string_view entry) const {
    if (shape_.bits >= 32) return;
    const std::int64_t span = std::int64_t{1} << shape_.bits;
    const std::int64_t least = shape_.number == detail::spatial::Number::signed_integer ? -span / 2 : 0;
    for (std::size_t at = 0; at < std::size_t{2} * shape_.dims; ++at) {
      std::int32_t coordinate = 0;
      std::memcpy(&coordinate, &entry[at * sizeof coordinate], sizeof coordinate);
      if (coordinate < least || coordinate >= least + span)
        throw BadInput("a coordinate does not fit the R-tree's type");
    }
  }

  detail::spatial::Shape shape_;
  detail::AnyRTree tree_;
  std::vector<std::uint64_t> words_;
  std::shared_ptr<detail::TransactionState> batch_;
};

}  // namespace

std::unique_ptr<BatchWriter> store_in_batches(const Store& store, std::string_view name, const detail::Schema& schema) {
  if (!schema.is_index()) return std::make_unique<RTreeWriter>(store, name, detail::spatial::shape_of(schema, name));
  return std::make_unique<IndexWriter>(detail::AnyIndex::open(store, name, schema), false);
}

std::unique_ptr<BatchWriter> erase_in_batches(const Store& store, std::string_view name, const detail::Schema& schema) {
  return std::make_unique<IndexWriter>(detail::AnyIndex::open(store, name, schema), true);
}

}  // namespace pmtree::cli
