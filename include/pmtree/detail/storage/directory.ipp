#include "pmtree/detail/storage/directory.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>

#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/index_root.hpp"
#include "pmtree/detail/storage/pool.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPoolPrefix = "pool-";

fs::path absolute_path(const fs::path& path) {
  if (path.empty()) fail(Errc::invalid_argument, "\"\"", "the path is empty", "name a folder");
  std::error_code error;
  fs::path absolute = fs::absolute(path, error);
  if (error) fail_system(error.value(), path, "resolve the path");
  return absolute;
}

Folder open_folder(const fs::path& dir, const Options& options, Probe* probe) {
  if (!path_exists(dir)) {
    if (!options.create_if_missing || options.read_only) fail_no_store(dir);
    make_directories(dir, probe);
  }
  if (std::error_code error; !fs::is_directory(dir, error)) {
    fail(Errc::invalid_argument, dir, "this is not a folder", "a store is a folder: name a new or empty one");
  }
  Folder folder(dir, probe);
  if (!options.read_only) folder.lock();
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
    : folder_(open_folder(absolute_path(dir), options, probe)), has_marker_(folder_.holds(kMarkerName)) {
  std::vector<fs::path> numa_dirs;
  numa_dirs.reserve(options.numa_dirs.size());
  for (const fs::path& numa_dir : options.numa_dirs) numa_dirs.push_back(absolute_path(numa_dir));
  if (!has_marker_ && !first_pool().exists()) {
    if (!options.create_if_missing || options.read_only) fail_no_store(folder_.path());
    require_nothing_foreign(numa_dirs);
  }
  for (const fs::path& numa_dir : numa_dirs) {
    const bool is_new = !path_exists(numa_dir);
    if (is_new && options.read_only) continue;
    if (!options.read_only) make_directories(numa_dir, probe);
    numa_folders_.emplace_back(numa_dir, probe);
    if (is_new && has_marker_) Access::of(folder_).grant(numa_folders_.back());
  }
}

void Directory::write_marker(const Access& access) {
  const Place marker = {&folder_, kMarkerName};
  (has_marker_ ? File(marker, File::Mode::read) : File::create(marker, access)).sync();
  folder_.sync();
  folder_.sync_name();  // Last, since the syncs before it have usually done its work.
  has_marker_ = true;
}

void Directory::require_nothing_foreign(const std::vector<fs::path>& numa_dirs) const {
  for (const std::string& name : folder_.names()) {
    if (name == kLostAndFound || name == first_pool().temporary().name) continue;
    const auto is_entry = [&](const fs::path& dir) {
      std::error_code ignored;
      return fs::equivalent(dir, folder_.path() / name, ignored);
    };
    if (std::any_of(numa_dirs.begin(), numa_dirs.end(), is_entry)) continue;
    if (pool_number_in(name)) fail_corrupt(first_pool().path(), "the file is missing");
    fail(Errc::invalid_argument, folder_.path(), "the folder is not a store, and is not empty (it holds " + name + ")",
         "name a new or empty folder");
  }
}

void Directory::find_devices(const Topology& topology) {
  const auto ask = [&](const Folder& folder) {
    if (const std::optional<PmemDevice> device = topology.pmem_under(folder)) devices_[&folder] = *device;
  };
  ask(folder_);
  std::ranges::for_each(numa_folders_, ask);
}

std::vector<PmemDevice> Directory::devices() const {
  std::vector<PmemDevice> all;
  all.reserve(devices_.size());
  for (const auto& [folder, device] : devices_) all.push_back(device);
  return all;
}

std::optional<unsigned> Directory::node_of(const Folder& folder) const noexcept {
  const auto found = devices_.find(&folder);
  return found != devices_.end() ? found->second.numa_node : std::nullopt;
}

void Directory::require_dax() const {
  for (const Folder& folder : numa_folders_) {
    if (File::would_be_dax(folder)) continue;
    fail(Errc::unsupported, folder.path(), "the store is on persistent memory and this folder is not",
         "put all of numa_dirs on DAX file systems");
  }
}

std::vector<const Folder*> Directory::folders_for(unsigned numa_node, const Topology& topology) const {
  if (numa_folders_.empty()) return {&folder_};
  std::vector<const Folder*> folders;
  folders.reserve(numa_folders_.size());
  for (const bool is_local : {true, false}) {
    for (std::size_t distance = 0; distance < numa_folders_.size(); ++distance) {
      const Folder& folder = numa_folders_[(topology.rank_of(numa_node) + distance) % numa_folders_.size()];
      if ((node_of(folder) == numa_node) == is_local) folders.push_back(&folder);
    }
  }
  return folders;
}

Place Directory::place_in(const Folder& folder, std::uint64_t store_id, std::size_t number) const {
  return {&folder, &folder == &folder_ ? pool_file_name(number) : shared_file_name(store_id, number)};
}

void Directory::prepare_place(const Place& place) const {
  if (place.name != pool_file_name(0)) place.folder->sync_name();
  if (numa_folders_.empty()) return;
  folder_.sync();
  for (const Folder& folder : numa_folders_) folder.sync();
}

std::vector<Place> Directory::places_of(std::uint64_t store_id, std::size_t number) const {
  std::vector<Place> places = {{&folder_, pool_file_name(number)}, {&folder_, shared_file_name(store_id, number)}};
  for (const Folder& folder : numa_folders_) places.push_back({&folder, shared_file_name(store_id, number)});
  return places;
}

std::optional<Schema> read_built_in_schema(const fs::path& dir) {
  const fs::path first = dir / pool_file_name(0);
  if (!path_exists(first)) {
    if (path_exists(dir / kMarkerName)) fail_corrupt(first, "the file is missing");
    fail_no_store(dir);
  }
  const File file(first, File::Mode::read);
  Schema schema = schema_of(read_pool_header(file));
  IndexRoot root = {};
  file.read(kBuiltInRoot, std::as_writable_bytes(std::span(&root, 1)));
  if (schema.is_none() || root.dropped()) return std::nullopt;
  return schema;
}

}  // namespace pmtree::detail
