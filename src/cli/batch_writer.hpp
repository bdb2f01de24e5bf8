#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "pmtree/store.hpp"
#include "text/record_reader.hpp"

namespace pmtree::cli {

/// Makes changes in atomic batches, as a batch costs a few syncs whatever its size.
class BatchWriter {
 public:
  virtual ~BatchWriter() = default;

  /// A record that is refused throws BadInput, and leaves those before it to `flush`.
  void add(Record record) {
    const std::size_t bytes = record.key.size() + record.value.size();
    hold(std::move(record));
    pending_bytes_ += bytes;
    if (++pending_ == kBatchRecords || pending_bytes_ >= kBatchBytes) flush();
  }
  void flush() {
    if (pending_ != 0) commit();
    written_ += std::exchange(pending_, 0);
    pending_bytes_ = 0;
  }

  [[nodiscard]] std::uint64_t written() const { return written_; }
  /// How many entries there are now.
  [[nodiscard]] virtual std::uint64_t size() = 0;

 private:
  static constexpr std::size_t kBatchRecords = 100'000;
  static constexpr std::size_t kBatchBytes = std::size_t{16} << 20;

  virtual void hold(Record record) = 0;
  virtual void commit() = 0;

  std::size_t pending_ = 0;
  std::size_t pending_bytes_ = 0;
  std::uint64_t written_ = 0;
};

/// Puts records into an index, or adds an R-tree's entries as a dump has them. It creates either if need be.
[[nodiscard]] std::unique_ptr<BatchWriter> store_in_batches(const Store& store, std::string_view name,
                                                            const detail::Schema& schema);
[[nodiscard]] std::unique_ptr<BatchWriter> erase_in_batches(const Store& store, std::string_view name,
                                                            const detail::Schema& schema);

}  // namespace pmtree::cli
