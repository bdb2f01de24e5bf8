#pragma once

#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ycsb {

/// A fault in a file or on the command line.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Opens a file or a pipe, or says why not.
std::ifstream open_input(const std::string& path);

/// Splits text into lines that end in LF, CRLF, CR or the end of input, and drops a UTF-8 byte-order mark.
/// It never holds more than one line of bounded length, so it refuses an endless or binary file at once.
class LineReader {
 public:
  static constexpr std::size_t kMaxLineBytes = 66'000;  // The longest key, and room for an operation around it.

  LineReader(std::istream& in, std::string name) : in_(*in.rdbuf()), name_(std::move(name)) {}

  /// Moves to the next line; false at the end.
  bool next();

  [[nodiscard]] std::string_view line() const { return line_; }

  /// "name:line"
  [[nodiscard]] std::string position() const;

  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  std::streambuf& in_;
  std::string name_;
  std::string line_;
  std::uint64_t number_ = 0;
};

}  // namespace ycsb
