#include "text/text_input.hpp"

#include <cerrno>
#include <system_error>

#include "text/bad_input.hpp"

namespace pmtree::cli {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{64} << 10;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

TextInput::TextInput(std::istream& stream) : stream_(stream), buffer_(kBufferBytes) {}

std::string_view TextInput::start() {
  refill();
  if (buffered().starts_with(kByteOrderMark)) {
    next_ += kByteOrderMark.size();
  } else if (buffered().starts_with("\xff\xfe") || buffered().starts_with("\xfe\xff")) {
    throw BadInput("the file is in UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
  }
  return buffered();
}

bool TextInput::refill() {
  stream_.read(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
  if (stream_.bad()) throw BadInput("cannot read: " + std::generic_category().message(errno));
  next_ = buffer_.data();
  end_ = next_ + stream_.gcount();
  bytes_read_ += buffered().size();
  return next_ != end_;
}

char TextInput::end_line(char byte) {
  if (byte == '\r' && !at_end() && *next_ == '\n') ++next_;
  after_line_end_ = true;
  return '\n';
}

}  // namespace pmtree::cli
