// What a power loss could leave of a folder: the durable state, and every later state of each line and each name.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "support/folder.hpp"

namespace pmtree::testing {

using Random = std::mt19937_64;

[[nodiscard]] inline bool chance(Random& random, double share) { return std::bernoulli_distribution(share)(random); }

class Media {
 public:
  using FileId = std::size_t;
  using Time = std::uint64_t;

  static constexpr FileId kAbsent = 0;
  static constexpr FileId kFolder = 1;
  static constexpr std::size_t kLineBytes = 64;
  static constexpr std::size_t kSectorBytes = 512;
  static constexpr std::size_t kNoWord = SIZE_MAX;

  /// How to choose among the states that are not durable.
  struct Loss {
    enum class Shape : std::uint8_t { all_old, all_new, one_old, one_new, mixed };

    Shape shape;
    std::size_t unit_bytes;  ///< A line or a sector: what reaches the media as a whole.
    bool tears;              ///< Of the words that changed between two looks at a unit, any may be missing.
    bool bulk_only = false;  ///< No word that was reported as ordered arrives.
  };

  /// All of it durable.
  explicit Media(const Files& files);

  /// Advances whenever a change is seen.
  [[nodiscard]] Time now() const noexcept { return now_; }

  [[nodiscard]] FileId add_file();
  [[nodiscard]] FileId file_named(const std::string& name) const;
  /// The folder now holds exactly these.
  void observe_names(const std::map<std::string, FileId>& names);
  /// Makes durable the names directly inside `folder`, which is empty for the top.
  void persist_names(const std::string& folder);

  /// Looks for changes in the sectors of `live` that overlap [begin, end). `word` is the offset of the last store.
  void observe(FileId id, std::span<const std::byte> live, std::size_t begin, std::size_t end,
               std::size_t word = kNoWord);
  /// Makes durable what the lines that overlap [begin, end) held at `time`.
  void persist(FileId id, std::size_t begin, std::size_t end, Time time);
  void persist_size(FileId id);
  /// A sync fails as on Linux: some dirty pages are written, and the rest are called clean, so that no later sync
  /// writes them unless they change again.
  void fail_sync(FileId id, Random& random);
  /// Gives those pages, in `live` too, what the device holds.
  void drop_cache(FileId id, std::span<std::byte> live);

  [[nodiscard]] std::size_t dirty_lines() const noexcept;
  /// Chooses what survives. Equal choices give equal `fingerprint`s.
  [[nodiscard]] Files after(const Loss& loss, Random& random, std::uint64_t& fingerprint) const;
  /// What a running machine sees.
  [[nodiscard]] Files cached() const;

 private:
  using Line = std::array<std::uint64_t, kLineBytes / 8>;

  struct Version {
    Time time;
    std::size_t ordered_word;  // Within the line. It was stored after all else in its sector that has this time.
    Line line;
  };
  using History = std::map<std::size_t, std::vector<Version>>;  // By the line's offset; oldest first.

  struct File {
    Content durable;  // As long as `seen`, whatever `durable_size` is.
    Content seen;
    std::size_t durable_size = 0;
    History history;
    std::set<std::size_t> lost_pages = {};  // By number.
  };

  class Chooser;

  std::map<FileId, File> files_;
  std::map<std::string, std::vector<FileId>> names_;  // The first is durable and the last is current.
  FileId next_file_ = kFolder + 1;
  Time now_ = 0;
};

}  // namespace pmtree::testing
