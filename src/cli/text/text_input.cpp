#include "text/text_input.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "text/bad_input.hpp"

namespace pmtree::cli {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{64} << 10;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

[[noreturn]] void refuse_to_spool() {
  throw BadInput("cannot keep the input in a temporary file: " + std::generic_category().message(errno) +
                 "; set TMPDIR to a folder with room, or load from a file");
}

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

std::string_view TextInput::take() {
  return at_end() ? std::string_view() : std::string_view(std::exchange(next_, end_), end_);
}

void TextInput::mark() {
  stream_.clear();
  mark_ = {std::string(buffered()), stream_.tellg(), bytes_read_, line_, after_line_end_};
  if (mark_->position != -1) return;
  std::error_code no_folder;  // Then there is no path either, and the next step fails.
  std::string path = std::filesystem::temp_directory_path(no_folder) / "pmtree-XXXXXX";
  const int descriptor = no_folder ? -1 : mkstemp(path.data());
  if (descriptor < 0) refuse_to_spool();
  spool_.open(path, std::ios::in | std::ios::out | std::ios::binary);
  unlink(path.c_str());
  close(descriptor);
}

void TextInput::rewind() {
  const Mark mark = std::exchange(mark_, std::nullopt).value();
  if (mark.position != -1) {
    stream_.clear();
    stream_.seekg(mark.position);
  } else if (!spool_.flush() || !spool_.seekg(0)) {
    refuse_to_spool();
  }
  next_ = buffer_.data();
  end_ = next_ + mark.buffered.copy(buffer_.data(), buffer_.size());
  bytes_read_ = mark.bytes_read;
  line_ = mark.line;
  after_line_end_ = mark.after_line_end;
}

bool TextInput::refill() {
  if (!mark_ && spool_.is_open() && spool_.peek() == EOF && !spool_.bad()) spool_.close();
  std::istream& source = !mark_ && spool_.is_open() ? spool_ : stream_;
  source.read(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
  if (source.bad()) throw BadInput("cannot read: " + std::generic_category().message(errno));
  if (mark_ && mark_->position == -1 && !spool_.write(buffer_.data(), source.gcount())) refuse_to_spool();
  next_ = buffer_.data();
  end_ = next_ + source.gcount();
  bytes_read_ += buffered().size();
  return next_ != end_;
}

char TextInput::end_line(char byte) {
  if (byte == '\r' && !at_end() && *next_ == '\n') ++next_;
  after_line_end_ = true;
  return '\n';
}

}  // namespace pmtree::cli
