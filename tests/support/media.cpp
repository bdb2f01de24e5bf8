#include "support/media.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::testing {
namespace {

std::string folder_of(const std::string& name) { return std::filesystem::path(name).parent_path(); }

}  // namespace

Media::Media(const Files& files) {
  for (const auto& [name, content] : files) {
    const FileId id = content ? add_file() : kFolder;
    names_[name] = {id};
    if (content) files_[id] = {*content, *content, content->size(), {}};
  }
}

Media::FileId Media::add_file() {
  files_[next_file_];
  return next_file_++;
}

Media::FileId Media::file_named(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? kAbsent : found->second.back();
}

void Media::observe_names(const std::map<std::string, FileId>& names) {
  for (const auto& named : names) names_.try_emplace(named.first, 1, kAbsent);
  for (auto& [name, past] : names_) {
    const FileId current = names.contains(name) ? names.at(name) : kAbsent;
    if (current == past.back()) continue;
    past.push_back(current);
    ++now_;
  }
}

void Media::persist_names(const std::string& folder) {
  for (auto& [name, past] : names_) {
    if (folder_of(name) == folder) past.erase(past.begin(), past.end() - 1);
  }
}

void Media::observe(FileId id, std::span<const std::byte> live, std::size_t begin, std::size_t end, std::size_t word) {
  File& file = files_.at(id);
  const Time time = now_ + 1;
  if (file.seen.size() != live.size()) {
    file.seen.resize(live.size());
    file.durable.resize(std::max(file.durable.size(), live.size()));
    now_ = time;
  }
  end = std::min(detail::round_up(end, kSectorBytes), live.size());
  for (std::size_t at = begin / kSectorBytes * kSectorBytes; at < end;) {
    const std::size_t stop = std::min(end, detail::round_up(at + 1, Content::kPageBytes));
    if (std::memcmp(&live[at], file.seen.at(at), stop - at) == 0) {
      at = stop;
      continue;
    }
    // Another thread may be storing. Two equal copies in a row are a state that the memory has really been in.
    std::array<std::byte, Content::kPageBytes> copy{};
    do {
      std::memcpy(copy.data(), &live[at], stop - at);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    } while (std::memcmp(copy.data(), &live[at], stop - at) != 0);
    for (const std::byte* line = copy.data(); at < stop; at += kLineBytes, line += kLineBytes) {
      if (std::memcmp(line, file.seen.at(at), kLineBytes) == 0) continue;
      Version version = {time, word / kLineBytes == at / kLineBytes ? word % kLineBytes / 8 : kNoWord, {}};
      std::memcpy(version.line.data(), line, kLineBytes);
      file.history[at].push_back(version);
      file.lost_pages.erase(at / Content::kPageBytes);
      file.seen.write(at, {line, kLineBytes});
      now_ = time;
    }
  }
}

void Media::persist(FileId id, std::size_t begin, std::size_t end, Time time) {
  File& file = files_.at(id);
  auto line = file.history.lower_bound(begin / kLineBytes * kLineBytes);
  while (line != file.history.end() && line->first < end) {
    if (file.lost_pages.contains(line->first / Content::kPageBytes)) {
      ++line;
      continue;
    }
    std::vector<Version>& versions = line->second;
    const auto later = std::ranges::upper_bound(versions, time, {}, &Version::time);
    if (later != versions.begin()) file.durable.write(line->first, std::as_bytes(std::span(later[-1].line)));
    versions.erase(versions.begin(), later);
    line = versions.empty() ? file.history.erase(line) : std::next(line);
  }
}

void Media::persist_size(FileId id) {
  File& file = files_.at(id);
  file.durable_size = file.seen.size();
  file.durable.resize(file.durable_size);
}

void Media::fail_sync(FileId id, Random& random) {
  File& file = files_.at(id);
  std::set<std::size_t> dirty;
  for (const auto& [offset, versions] : file.history) dirty.insert(offset / Content::kPageBytes);
  for (const std::size_t page : dirty) {
    if (chance(random, 0.3)) {
      persist(id, page * Content::kPageBytes, (page + 1) * Content::kPageBytes, now_);
    } else {
      file.lost_pages.insert(page);
    }
  }
}

void Media::drop_cache(FileId id, std::span<std::byte> live) {
  File& file = files_.at(id);
  for (const std::size_t page : std::exchange(file.lost_pages, {})) {
    const std::size_t begin = page * Content::kPageBytes;
    const std::span durable(file.durable.at(begin), Content::kPageBytes);
    std::ranges::copy(durable, live.subspan(begin).begin());
    file.seen.write(begin, durable);
    file.history.erase(file.history.lower_bound(begin), file.history.lower_bound(begin + Content::kPageBytes));
    ++now_;
  }
}

std::size_t Media::dirty_lines() const noexcept {
  std::size_t lines = 0;
  for (const auto& [id, file] : files_) lines += file.history.size();
  return lines;
}

/// One power loss. Each unit, name and size that has more than one possible state is a choice.
class Media::Chooser {
 public:
  Chooser(const Media& media, const Loss& loss, Random& random) : loss_(loss), random_(random) {
    // Unlocking is never flushed, so most dirty lines are of no interest. The odd one out is usually a recent one.
    std::vector<std::pair<Time, const void*>> candidates;
    for (const auto& [id, file] : media.files_) {
      for (const auto& [offset, versions] : file.history) candidates.emplace_back(versions.back().time, &versions);
    }
    if (candidates.empty()) return;
    std::ranges::shuffle(candidates, random);
    std::ranges::sort(candidates, std::greater(), [](const auto& candidate) { return candidate.first; });
    const std::size_t recent = std::min(candidates.size(), std::size_t{4} << random() % 5);
    odd_one_ = candidates[random() % recent].second;
  }

  [[nodiscard]] std::uint64_t fingerprint() const noexcept { return fingerprint_; }

  /// For names and sizes, which are few: any shape but the two plain ones mixes them.
  std::size_t one_of(std::size_t states) {
    if (states == 1 || loss_.shape == Loss::Shape::all_old) return note(0);
    return note(loss_.shape == Loss::Shape::all_new ? states - 1 : random_() % states);
  }

  Content content_of(const File& file) {
    Content content = file.durable;
    for (auto first = file.history.begin(); first != file.history.end();) {
      const auto last = file.history.lower_bound(detail::round_up(first->first + 1, loss_.unit_bytes));
      choose_unit(content, first, last);
      first = last;
    }
    const bool resized = file.durable_size != file.seen.size() && one_of(2) == 1;
    content.resize(resized ? file.seen.size() : file.durable_size);
    return content;
  }

 private:
  std::uint64_t note(std::uint64_t choice) {
    fingerprint_ = detail::mix(fingerprint_ + 1) ^ choice;
    return choice;
  }

  /// Which of a unit's states arrives: 0 is the durable one.
  std::size_t state_of(std::size_t newest, bool odd) {
    switch (loss_.shape) {
      case Loss::Shape::all_old:
        return 0;
      case Loss::Shape::all_new:
        return newest;
      case Loss::Shape::one_old:
        return odd ? random_() % newest : newest;
      case Loss::Shape::one_new:
        return odd ? 1 + random_() % newest : 0;
      case Loss::Shape::mixed:
        break;
    }
    return random_() % 3 == 0 ? newest : random_() % (newest + 1);
  }

  void choose_unit(Content& content, History::const_iterator first, History::const_iterator last) {
    times_.assign(1, 0);
    bool odd = false;
    for (auto line = first; line != last; ++line) {
      odd = odd || &line->second == odd_one_;
      for (const Version& version : line->second) times_.push_back(version.time);
    }
    std::ranges::sort(times_);
    times_.erase(std::unique(times_.begin(), times_.end()), times_.end());
    const std::size_t state = state_of(times_.size() - 1, odd);
    // Torn: some of the stores that lead to the next state have arrived too.
    const bool torn = loss_.tears && state + 1 < times_.size() && (odd || loss_.shape == Loss::Shape::mixed) &&
                      loss_.shape != Loss::Shape::all_old && random_() % 2 == 0;
    for (auto line = first; line != last; ++line) {
      Line words;
      std::memcpy(words.data(), content.at(line->first), kLineBytes);
      for (const Version& version : line->second) {
        const bool whole = version.time <= times_[state];
        if (!whole && !(torn && version.time == times_[state + 1])) break;
        const std::uint64_t arrived = whole ? UINT64_MAX : random_();
        for (std::size_t word = 0; word < words.size(); ++word) {
          if (word == version.ordered_word && (!whole || loss_.bulk_only)) continue;
          if ((arrived >> word & 1) != 0) words[word] = version.line[word];
        }
      }
      for (const std::uint64_t word : words) note(word);
      content.write(line->first, std::as_bytes(std::span(words)));
    }
  }

  const Loss& loss_;
  Random& random_;
  const void* odd_one_ = nullptr;
  std::vector<Time> times_;
  std::uint64_t fingerprint_ = 0;
};

Files Media::after(const Loss& loss, Random& random, std::uint64_t& fingerprint) const {
  Chooser chooser(*this, loss, random);
  Files files;
  for (const auto& [name, past] : names_) {
    if (const std::string folder = folder_of(name); !folder.empty() && !files.contains(folder)) continue;
    const FileId id = past[chooser.one_of(past.size())];
    if (id == kFolder) files[name];
    if (id > kFolder) files[name] = chooser.content_of(files_.at(id));
  }
  fingerprint = chooser.fingerprint();
  return files;
}

Files Media::cached() const {
  Files files;
  for (const auto& [name, past] : names_) {
    if (past.back() == kFolder) files[name];
    if (past.back() > kFolder) files[name] = files_.at(past.back()).seen;
  }
  return files;
}

}  // namespace pmtree::testing
