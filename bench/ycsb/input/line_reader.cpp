#include "input/line_reader.hpp"

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace ycsb {

std::ifstream open_input(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) throw InputError("cannot read " + path + ": it is a folder");
  std::ifstream in(path, std::ios::binary);
  if (!in) throw InputError("cannot read " + path + ": " + std::generic_category().message(errno));
  return in;
}

bool LineReader::next() {
  constexpr int kEnd = std::streambuf::traits_type::eof();
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

  int c = in_.sbumpc();
  if (c == kEnd) return false;
  ++number_;
  line_.clear();
  for (; c != kEnd && c != '\n' && c != '\r'; c = in_.sbumpc()) {
    if (c == 0) refuse("a NUL byte, so the file is binary or UTF-16; save it as UTF-8 text");
    if (line_.size() == kMaxLineBytes) refuse("the line is longer than " + std::to_string(kMaxLineBytes) + " bytes");
    line_ += static_cast<char>(c);
  }
  if (c == '\r' && in_.sgetc() == '\n') in_.sbumpc();
  // On any line, because files get concatenated.
  if (line_.starts_with(kByteOrderMark)) line_.erase(0, kByteOrderMark.size());
  return true;
}

std::string LineReader::position() const { return name_ + ':' + std::to_string(number_); }

void LineReader::refuse(const std::string& cause) const { throw InputError(position() + ": " + cause); }

}  // namespace ycsb
