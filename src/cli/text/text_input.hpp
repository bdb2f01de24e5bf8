#pragma once

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <istream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmtree::cli {

/// Reads a stream byte by byte in constant memory. It drops a byte-order mark, gives every kind of line ending as '\n',
/// and ends the last line if the file does not.
class TextInput {
 public:
  explicit TextInput(std::istream& stream);

  /// Reads ahead from the start, and returns what the file begins with: 64 KiB, or the whole of it. Call it first.
  /// Throws BadInput on UTF-16.
  [[nodiscard]] std::string_view start();

  /// The next byte. Past the end of the input it is always '\n'.
  char get() {
    if (after_line_end_) {
      ++line_;
      after_line_end_ = false;
    }
    if (next_ == end_ && !refill()) return end_line('\n');
    const char byte = *next_++;
    return byte == '\n' || byte == '\r' ? end_line(byte) : byte;
  }

  /// The next stretch of bytes as they are, for a reader that counts its own lines. It is empty only at the end.
  [[nodiscard]] std::string_view take();

  /// After `mark`, `rewind` goes back to that place, once. What comes from a pipe meanwhile is kept in a temporary
  /// file.
  void mark();
  void rewind();

  [[nodiscard]] bool at_end() { return next_ == end_ && !refill(); }

  /// The number, from 1, of the line that the last byte belongs to.
  [[nodiscard]] std::uint64_t line() const { return line_; }

  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  struct Mark {
    std::string buffered;
    std::streampos position;  ///< In the stream, or -1 in a pipe.
    std::uint64_t bytes_read;
    std::uint64_t line;
    bool after_line_end;
  };

  [[nodiscard]] std::string_view buffered() const { return {next_, end_}; }
  bool refill();
  char end_line(char byte);

  std::istream& stream_;
  std::vector<char> buffer_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t line_ = 1;
  bool after_line_end_ = false;
  std::optional<Mark> mark_;
  std::fstream spool_;  // It is written while there is a mark, and then read before the rest of the stream.
};

}  // namespace pmtree::cli
