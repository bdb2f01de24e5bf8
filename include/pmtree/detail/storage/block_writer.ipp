#include "pmtree/detail/storage/block_writer.hpp"

#include <algorithm>

#include "pmtree/detail/storage/file_sync.hpp"

namespace pmtree::detail {

void BlockWriter::write(Ref ref, std::size_t room, std::initializer_list<std::string_view> parts,
                        std::string_view value) {
  if (!storage_.writes_in_bulk()) return write_in_place(ref, parts, value);
  if (ref != end_ || ref / run_bytes_ != first_ / run_bytes_) {
    finish();
    first_ = filled_ = ref;
  }
  pad_to(ref);
  end_ = ref + room;
  for (const std::string_view part : parts) {
    copied_ += part;
    filled_ += part.size();
  }
  if (value.size() < kPageBytes) {
    copied_ += value;
  } else {
    uncopied_.push_back({copied_.size(), value});
  }
  filled_ += value.size();
}

void BlockWriter::write_in_place(Ref ref, std::initializer_list<std::string_view> parts,
                                 std::string_view value) noexcept {
  char* to = &storage_.at<char>(ref);
  for (const std::string_view part : parts) to = append_bytes(to, part);
  append_bytes(to, value);
}

void BlockWriter::pad_to(Ref ref) {
  copied_.append(ref - filled_, '\0');
  filled_ = ref;
}

void BlockWriter::finish() {
  if (filled_ == first_) return;
  pad_to(
      std::min(end_, round_up(filled_, kPageBytes)));  // To write part of a page, the kernel must first read the rest.
  write_run();
  copied_.clear();
  uncopied_.clear();
  first_ = filled_ = end_ = 0;
}

void BlockWriter::write_run() {
  parts_.clear();
  const auto add = [&](std::string_view part) {
    if (!part.empty()) parts_.push_back({const_cast<char*>(part.data()), part.size()});
  };
  std::size_t taken = 0;
  for (const auto& [after, value] : uncopied_) {
    add(std::string_view(copied_).substr(taken, after - taken));
    add(value);
    taken = after;
  }
  add(std::string_view(copied_).substr(taken));
  storage_.pools()[pool_of(first_)].write(offset_of(first_), parts_, limit_ ? *limit_ : limit_.emplace());

  if (sync_ == Sync::later) return;
  storage_.files().mark(&storage_.at<char>(first_));
  unsynced_bytes_ += filled_ - first_;
  if (unsynced_bytes_ < storage_.environment().sync_ahead_bytes) return;
  unsynced_bytes_ = 0;
  storage_.files().sync_ahead();
}

}  // namespace pmtree::detail
