#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "output.hpp"
#include "progress.hpp"

namespace pmtree::cli {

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
  /// Adds text that is not a record.
  void add(std::string_view text) { text_ += text; }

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

}  // namespace pmtree::cli
