#include "pmtree/detail/salvage/log_reader.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "pmtree/detail/buffer/reserved_values.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {

std::vector<Change> read_pending_writes(DamagedStore& source, std::vector<std::byte>& bytes, SalvageReport& report) {
  const Place log = {&source.folder(), std::string(kLogFileName)};
  const auto note = [&](const std::string& cause) {
    report.problems.push_back(
        {log.path().string() + ": " + cause + ", so recent writes are missing", SalvageReport::KeySpan()});
  };
  const auto root = source.read<LogRoot>(kLogRoot);
  if (source.closed() && root.id.load() == 0) return {};
  const std::uint64_t recorded_bytes = root.file_bytes.load();
  if (!log.exists()) {
    if (root.id.load() != 0) note("the file is missing");
    return {};
  }
  if (root.id.load() == 0 && recorded_bytes != 0) return {};

  const File file(log, File::Mode::read);
  // Segments lie where the recorded size puts them, but a damaged root must not make us ask for terabytes.
  const bool cut_short = file.size() < recorded_bytes && recorded_bytes / kLogSegments <= file.size();
  bytes.resize(cut_short ? recorded_bytes : file.size());
  for (std::size_t at = 0; at < bytes.size(); at += kPageBytes) {
    try {
      file.read(at, std::span(bytes).subspan(at, std::min(kPageBytes, bytes.size() - at)));
    } catch (const Error&) {
      note("the device cannot read the page at offset " + std::to_string(at));
    }
  }
  if (root.id.load() == 0 || !source.store_id()) {
    const auto is_set = [](std::byte byte) { return byte != std::byte{}; };
    if (std::any_of(bytes.begin(), bytes.end(), is_set)) note("the store's record of the file is lost");
    return {};
  }
  const LogContents contents =
      read_log(bytes, log_salt(*source.store_id(), root.id.load()), root,
               [&](const Change& change) { return read_pointed_value(source, change).has_value(); });
  if (file.size() != recorded_bytes) note("the file is not of the recorded size");
  if (contents.damaged) note("a record in the middle of the log is damaged");
  // Only the last write to each key, since the value of an earlier one may have been overwritten.
  std::set<std::pair<Owner, std::string_view>> seen;
  std::vector<Change> changes;
  for (const Logged& write : std::views::reverse(contents.writes)) {
    if (seen.emplace(write.record->owner(), write.record->key()).second) changes.push_back(write.change());
  }
  return changes;
}

std::optional<std::string> read_pointed_value(DamagedStore& source, const Change& change) {
  const ValuePointer pointer = change.pointer();
  if (pointer.value_bytes > kMaxValueBytes) return std::nullopt;
  const Ref first = pointer.extent != 0 ? pointer.extent : pointer.first + overflow_header_for(change).size();
  std::string value(pointer.value_bytes, '\0');
  source.read(first, std::as_writable_bytes(std::span(value)));
  if (hash_bytes(value.data(), value.size()) != pointer.checksum) return std::nullopt;
  return value;
}

}  // namespace pmtree::detail
