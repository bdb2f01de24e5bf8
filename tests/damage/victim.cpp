#include "damage/victim.hpp"

#include <algorithm>

#include "pmtree/detail/system/file.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using detail::File;
using detail::kPageBytes;

}  // namespace

Victim::Victim(const Past& past) : holdings_(build_store(past, dir_)) {
  for (const auto& entry : fs::directory_iterator(dir_)) {
    const std::string bytes = read_file(entry.path());
    auto& [name, image] = *images_.emplace(entry.path().filename(), Image{bytes.size(), {}}).first;
    for (std::size_t page = 0, start = 0; page < bytes.size(); page += kPageBytes) {
      const std::string_view own = std::string_view(bytes).substr(page, kPageBytes);
      if (own.find_first_not_of('\0') == std::string::npos) {
        start = page + kPageBytes;
        continue;
      }
      image.runs[start] += own;
      for (std::size_t at = 0; at < own.size(); at += 8) {
        const std::string_view word = own.substr(at, 8);
        const bool is_plain = word.find_first_not_of(word[0]) == std::string::npos;
        if (!is_plain || (word[0] != '\0' && at % 256 == 0)) words_.push_back({&name, page + at});
      }
    }
  }
  std::ranges::sort(words_, {}, [](const Place& place) { return std::pair(*place.file, place.offset); });
}

void Victim::restore() {
  fs::remove_all(dir_);
  fs::create_directory(dir_);
  const detail::Folder folder(dir_, nullptr);
  for (const auto& [name, image] : images_) {
    File file = File::create({&folder, name}, std::nullopt);
    file.resize(image.size);
    for (const auto& [offset, bytes] : image.runs) file.write(offset, std::as_bytes(std::span(bytes)));
  }
}

std::string Victim::read(Place place, std::size_t bytes) const {
  std::string found(bytes, '\0');
  found.resize(File(dir_ / *place.file, File::Mode::read).read(place.offset, std::as_writable_bytes(std::span(found))));
  return found;
}

void Victim::write(Place place, std::string_view bytes) const {
  bytes = bytes.substr(0, images_.at(*place.file).size - place.offset);
  File(dir_ / *place.file, File::Mode::update).write(place.offset, std::as_bytes(std::span(bytes)));
}

}  // namespace pmtree::testing
