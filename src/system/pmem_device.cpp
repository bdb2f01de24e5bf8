// These are the attributes that ndctl and libpmem2 read. Those would load every bus and namespace at each open.
#include "pmtree/detail/system/pmem_device.hpp"

#include <array>
#include <charconv>
#include <set>
#include <string>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/system/file.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

std::string read_attribute(const fs::path& path) {
  std::array<char, 256> text = {};
  return {text.data(), File(path, File::Mode::read).read(0, std::as_writable_bytes(std::span(text)))};
}

template <class Number>
std::optional<Number> read_number(const fs::path& path) {
  const std::string text = read_attribute(path);
  Number number = 0;
  const bool is_number = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return is_number ? std::optional(number) : std::nullopt;
}

/// A region is a range of persistent memory on one or more modules. Its block devices lie below it in sysfs.
void find_regions(const fs::path& block_device, std::set<fs::path>& regions) {
  std::error_code absent;
  fs::path path = fs::canonical(block_device, absent);
  if (absent) return;
  if (path_exists(path / "partition")) path = path.parent_path();
  if (path_exists(path / "slaves")) {
    for (const std::string& name : Folder(path / "slaves", nullptr).names())
      find_regions(path / "slaves" / name, regions);
  }
  for (; path.has_relative_path(); path = path.parent_path()) {
    if (path.filename().native().starts_with("region") && path_exists(path / "mappings")) regions.insert(path);
  }
}

/// The module's attributes are under the name of the firmware that describes it: ACPI's, or POWER's.
void add_module(const fs::path& module, PmemDevice& device) {
  for (const char* const firmware : {"nfit", "papr"}) {
    if (const fs::path id = module / firmware / "id"; path_exists(id)) {
      const std::string text = read_attribute(id);
      device.id += hash_bytes(text.data(), text.size());
    }
    if (const fs::path counter = module / firmware / "dirty_shutdown"; path_exists(counter)) {
      const std::optional<std::uint64_t> count = read_number<std::uint64_t>(counter);
      if (!count) fail(Errc::io, counter, "the module does not tell its unsafe shutdowns", "see `ndctl list -DH`");
      device.unsafe_shutdowns += *count;
    }
  }
}

}  // namespace

std::optional<PmemDevice> read_pmem_device(const fs::path& block_device) {
  std::set<fs::path> regions;
  find_regions(block_device, regions);
  if (regions.empty()) return std::nullopt;
  PmemDevice device;
  std::set<std::optional<unsigned>> nodes;
  for (const fs::path& region : regions) {
    nodes.insert(path_exists(region / "numa_node") ? read_number<unsigned>(region / "numa_node") : std::nullopt);
    const unsigned mappings = read_number<unsigned>(region / "mappings").value_or(0);
    for (unsigned number = 0; number < mappings; ++number) {
      const std::string mapping = read_attribute(region / ("mapping" + std::to_string(number)));
      add_module(region.parent_path() / mapping.substr(0, mapping.find(',')), device);
    }
  }
  if (nodes.size() == 1) device.numa_node = *nodes.begin();
  return device;
}

}  // namespace pmtree::detail
