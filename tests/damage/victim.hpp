#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "damage/calls.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

/// One of those stores, to be damaged and put back quickly, again and again.
class Victim {
 public:
  struct Place {
    const std::string* file;
    std::size_t offset;
  };

  explicit Victim(const Past& past);

  [[nodiscard]] const std::filesystem::path& dir() const { return dir_; }
  [[nodiscard]] const Holdings& holdings() const { return holdings_; }

  /// The words that are not zero. Of each long run of text there are only a few.
  [[nodiscard]] std::size_t words() const { return words_.size(); }
  [[nodiscard]] Place word(std::size_t number) const { return words_[number % words_.size()]; }

  void restore();
  /// These stop at the end of the file.
  [[nodiscard]] std::string read(Place place, std::size_t bytes) const;
  void write(Place place, std::string_view bytes) const;

 private:
  struct Image {
    std::size_t size;
    std::map<std::size_t, std::string> runs;  // Of pages that are not blank, by offset.
  };

  Folder folder_;
  std::filesystem::path dir_ = folder_.path() / "store";
  Holdings holdings_;
  std::map<std::string, Image> images_;
  std::vector<Place> words_;
};

}  // namespace pmtree::testing
