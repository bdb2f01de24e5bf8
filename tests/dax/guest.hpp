// The guest has two NUMA nodes, each with one processor and one device. tests/dax/init has mounted those.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <numa.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "storage/expectations.hpp"

namespace pmtree::testing {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

inline std::string text_of(const fs::path& file) {
  std::ifstream stream(file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// The kernel numbers the devices in any order.
inline fs::path mount_on(unsigned node) {
  return std::stoul(text_of("/sys/block/pmem0/device/numa_node")) == node ? "/mnt/pmem0" : "/mnt/pmem1";
}

inline void run_on(unsigned node) { ASSERT_EQ(numa_run_on_node(static_cast<int>(node)), 0); }

/// A shell command's output, with its errors, and then a line with its exit status.
inline std::string shell(const std::string& command) {
  EXPECT_EQ(std::system(("{ " + command + "; echo \"status $?\"; } >/tmp/output 2>&1").c_str()), 0);
  return text_of("/tmp/output");
}

/// Each test has a folder on each device, and its store lies on node 0's.
class OnDax : public ::testing::Test {
 protected:
  OnDax() {
    for (const fs::path& folder : on_) fs::create_directory(folder);
    run_on(0);
  }
  ~OnDax() override {
    for (const fs::path& folder : on_) fs::remove_all(folder);
  }

  [[nodiscard]] Strings open() const { return Strings::open(dir_, options_); }
  void use_both_devices() { options_.numa_dirs = {on_[0] / "pools", on_[1] / "pools"}; }
  [[nodiscard]] std::string tool(const std::string& command, const std::string& rest = "") const {
    std::string line = "pmtree " + command + ' ' + dir_.string() + ' ' + rest;
    for (const fs::path& folder : options_.numa_dirs) line += " --numa-dir " + folder.string();
    return shell(line);
  }

  /// Adds so many records in a process that does not close the store.
  void fill_and_die(std::uint64_t count, std::size_t value_bytes = 20) {
    const std::uint64_t first = model_.size();
    in_child([&] {
      Strings index = open();
      fill(index, model_, first, first + count, value_bytes);
      _exit(0);
    });
    for (std::uint64_t number = first; number < first + count; ++number) {
      model_[key_for<Strings>(number)] = value_for<Strings>(number, value_bytes);
    }
  }

  const std::array<fs::path, 2> on_ = {mount_on(0) / "test", mount_on(1) / "test"};
  fs::path dir_ = on_[0] / "store";
  Options options_;
  ModelOf<Strings> model_;
};

}  // namespace pmtree::testing
