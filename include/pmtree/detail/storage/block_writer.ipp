#include "pmtree/detail/storage/block_writer.hpp"

#include <algorithm>

#include "pmtree/detail/storage/file_sync.hpp"

namespace pmtree::detail {

void BlockWriter::write(Ref ref, std::size_t room, std::initializer_list<std::string_view> parts) {
  if (!storage_.writes_in_bulk()) return write_in_place(ref, parts);
  if (ref != end_ || ref / run_bytes_ != first_ / run_bytes_) {
    finish();
    first_ = ref;
  }
  run_.resize(ref - first_);
  end_ = ref + room;
  for (std::string_view part : parts) {
    if (run_.empty() && part.size() >= kUncopiedBytes) {
      const std::size_t whole_pages = part.size() / kPageBytes * kPageBytes;
      write_out(first_, part.substr(0, whole_pages));
      first_ += whole_pages;
      part.remove_prefix(whole_pages);
    }
    run_ += part;
  }
}

void BlockWriter::write_in_place(Ref ref, std::initializer_list<std::string_view> parts) noexcept {
  char* to = &storage_.at<char>(ref);
  for (const std::string_view part : parts) to = append_bytes(to, part);
}

void BlockWriter::finish() {
  if (run_.empty()) return;
  // To write part of a page, the kernel must first read the rest.
  run_.resize(std::min(end_, round_up(first_ + run_.size(), kPageBytes)) - first_);
  write_out(first_, run_);
  run_.clear();
  first_ = end_ = 0;
}

void BlockWriter::write_out(Ref ref, std::string_view bytes) {
  storage_.pools()[pool_of(ref)].write(offset_of(ref), std::as_bytes(std::span(bytes)));
  if (sync_ == Sync::later) return;
  storage_.files().mark(&storage_.at<char>(ref));
  unsynced_bytes_ += bytes.size();
  if (unsynced_bytes_ < storage_.environment().sync_ahead_bytes) return;
  unsynced_bytes_ = 0;
  storage_.files().sync_ahead();
}

}  // namespace pmtree::detail
