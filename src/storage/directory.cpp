#include "storage/directory.hpp"

#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>

#include "pmtree/detail/storage/failure.hpp"
#include "storage/format.hpp"
#include "storage/pool.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMarkerName = "PMTREE";
constexpr std::string_view kPoolPrefix = "pool-";

fs::path absolute_path(const fs::path& path) {
  if (path.empty()) fail(Errc::invalid_argument, "\"\"", "the path is empty", "name a folder");
  std::error_code error;
  fs::path absolute = fs::absolute(path, error);
  if (error) fail_system(error.value(), path, "resolve the path");
  return absolute;
}

File open_folder(const fs::path& dir, bool create, Probe* probe) {
  if (!path_exists(dir)) {
    if (!create) fail_no_store(dir);
    make_directories(dir, probe);
  }
  if (std::error_code error; !fs::is_directory(dir, error)) {
    fail(Errc::invalid_argument, dir, "this is not a folder", "a store is a folder: name a new or empty one");
  }
  File folder(dir, File::Mode::directory, probe);
  folder.lock();
  return folder;
}

}  // namespace

std::string pool_file_name(std::size_t number) {
  const std::string digits = std::to_string(number);
  return std::string(kPoolPrefix) + std::string(4 - std::min<std::size_t>(4, digits.size()), '0') + digits;
}

std::string shared_file_name(std::uint64_t store_id, std::size_t number) {
  std::array<char, 20> id{};
  std::snprintf(id.data(), id.size(), "%016" PRIx64 "-", store_id);
  return id.data() + pool_file_name(number);
}

fs::path marker_path(const fs::path& dir) { return dir / kMarkerName; }

std::optional<std::size_t> pool_number_in(const std::string& file_name) {
  const std::size_t at = file_name.rfind(kPoolPrefix);
  if (at == std::string::npos) return std::nullopt;
  std::size_t number = 0;
  std::from_chars(file_name.data() + at + kPoolPrefix.size(), file_name.data() + file_name.size(), number);
  if (number >= kMaxPools || file_name.substr(at) != pool_file_name(number)) return std::nullopt;
  return number;
}

void fail_no_store(const fs::path& dir) {
  fail(Errc::not_found, dir, "there is no store here", "check the path, or create the store first");
}

Directory::Directory(const fs::path& dir, const Options& options, Probe* probe)
    : probe_(probe),
      folder_(open_folder(absolute_path(dir), options.create_if_missing, probe)),
      has_marker_(path_exists(marker_path(path()))) {
  for (const fs::path& numa_dir : options.numa_dirs) numa_dirs_.push_back(absolute_path(numa_dir));
  if (!has_marker_ && !path_exists(path() / pool_file_name(0))) {
    if (!options.create_if_missing) fail_no_store(path());
    require_nothing_foreign();
  }
  for (const fs::path& numa_dir : numa_dirs_) make_directories(numa_dir, probe);
}

void Directory::write_marker() {
  File(marker_path(path()), File::Mode::create, probe_).sync();
  folder_.sync();
  has_marker_ = true;
}

void Directory::require_nothing_foreign() const {
  std::error_code error;
  for (fs::directory_iterator entry(path(), error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name == "lost+found" || name == temporary_name(pool_file_name(0))) continue;
    const auto is_entry = [&](const fs::path& dir) {
      std::error_code ignored;
      return fs::equivalent(dir, entry->path(), ignored);
    };
    if (std::any_of(numa_dirs_.begin(), numa_dirs_.end(), is_entry)) continue;
    if (pool_number_in(name)) fail_corrupt(path() / pool_file_name(0), "the file is missing");
    fail(Errc::invalid_argument, path(), "the folder is not a store, and is not empty (it holds " + name + ")",
         "name a new or empty folder");
  }
  if (error) fail_system(error.value(), path(), "list the folder");
}

fs::path Directory::place_for(std::uint64_t store_id, std::size_t number, unsigned numa_node) const {
  if (number == 0 || numa_dirs_.empty()) return path() / pool_file_name(number);
  return numa_dirs_[numa_node % numa_dirs_.size()] / shared_file_name(store_id, number);
}

void Directory::prepare_place(const fs::path& place) const {
  sync_name_of(place.parent_path(), probe_);
  if (numa_dirs_.empty()) return;
  File(path(), File::Mode::directory, probe_).sync();
  for (const fs::path& dir : numa_dirs_) File(dir, File::Mode::directory, probe_).sync();
}

std::vector<fs::path> Directory::places_of(std::uint64_t store_id, std::size_t number) const {
  std::vector<fs::path> places = {path() / pool_file_name(number), path() / shared_file_name(store_id, number)};
  for (const fs::path& dir : numa_dirs_) places.push_back(dir / shared_file_name(store_id, number));
  return places;
}

Schema read_schema(const fs::path& dir) {
  const fs::path first = dir / pool_file_name(0);
  if (path_exists(first)) return schema_of(read_pool_header(File(first, File::Mode::read, nullptr)));
  if (path_exists(marker_path(dir))) fail_corrupt(first, "the file is missing");
  fail_no_store(dir);
}

}  // namespace pmtree::detail
