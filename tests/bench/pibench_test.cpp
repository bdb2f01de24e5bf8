// The PiBench wrapper, loaded as PiBench loads it.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>

#include "pibench/tree_api.hpp"
#include "scratch_dir.hpp"

namespace {

namespace fs = std::filesystem;

std::unique_ptr<tree_api> load_tree(const tree_options_t& options) {
  void* library = dlopen(PIBENCH_LIBRARY, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return std::unique_ptr<tree_api>(reinterpret_cast<decltype(&create_tree)>(dlsym(library, "create_tree"))(options));
}

/// `size` bytes that sort as `number` does: a little-endian integer of 4 or 8 bytes, otherwise padded digits.
std::string field(std::uint64_t number, std::size_t size) {
  std::string bytes(size, '0');
  if (size == 4 || size == 8) return bytes.assign(reinterpret_cast<const char*>(&number), size);
  const std::string digits = std::to_string(number);
  return bytes.replace(size - digits.size(), digits.size(), digits);
}

TEST(PiBench, ServesEveryOperationForEverySize) {
  for (const auto& [key_size, value_size] : {std::pair{8U, 8U}, {4U, 100U}, {20U, 4U}, {5U, 9U}}) {
    const auto tree = load_tree({.key_size = key_size, .value_size = value_size});
    ASSERT_NE(tree, nullptr);
    for (std::uint64_t i = 0; i < 300; ++i) {
      ASSERT_TRUE(tree->insert(field(i, key_size).data(), key_size, field(i + 1, value_size).data(), value_size));
    }
    const std::string kept = field(255, key_size);
    const std::string removed = field(256, key_size);
    const std::string value = field(7, value_size);
    EXPECT_FALSE(tree->insert(kept.data(), key_size, value.data(), value_size));
    EXPECT_TRUE(tree->update(kept.data(), key_size, value.data(), value_size));
    EXPECT_TRUE(tree->remove(removed.data(), key_size));
    EXPECT_FALSE(tree->remove(removed.data(), key_size));
    EXPECT_FALSE(tree->update(removed.data(), key_size, value.data(), value_size));

    std::string found(value_size, '\0');
    EXPECT_FALSE(tree->find(removed.data(), key_size, found.data()));
    EXPECT_TRUE(tree->find(kept.data(), key_size, found.data()));
    EXPECT_EQ(found, value);

    char* records = nullptr;
    ASSERT_EQ(tree->scan(kept.data(), key_size, 1000, records), 44);
    ASSERT_EQ(tree->scan(kept.data(), key_size, 2, records), 2);
    EXPECT_EQ(std::string(records, 2 * (key_size + value_size)),
              std::string(kept).append(value).append(field(257, key_size)).append(field(258, value_size)));
  }
}

TEST(PiBench, KeepsAStoreAtThePoolPathAndReturnsNullWhenItCannot) {
  const bench::ScratchDir dir;
  const tree_options_t options{.pool_path = dir.path() / "pool"};
  const std::string key = field(1, 8);
  EXPECT_TRUE(load_tree(options)->insert(key.data(), 8, key.data(), 8));
  EXPECT_TRUE(load_tree(options)->remove(key.data(), 8));
  EXPECT_EQ(load_tree({.key_size = 20, .pool_path = options.pool_path}), nullptr);
}

constexpr std::size_t kPoolBytes = 8 << 20;

/// Inserts until an insert fails, and returns how many did not.
std::uint64_t fill(tree_api& tree, std::size_t value_size) {
  std::uint64_t count = 0;
  while (count * value_size < kPoolBytes &&
         tree.insert(field(count, 8).data(), 8, field(count, value_size).data(), value_size)) {
    ++count;
  }
  return count;
}

/// The temporary folder of the one store that this process has open, or an empty path.
fs::path temporary_folder() {
  for (const fs::directory_entry& descriptor : fs::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    const fs::path file = fs::read_symlink(descriptor, ignored);
    if (file.filename() == "pool-0000") return file.parent_path().parent_path();
  }
  return {};
}

TEST(PiBench, FailsOperationsPastThePoolSizeAndLeavesNoFiles) {
  for (const std::size_t value_size : {8U, 1000U}) {
    auto tree = load_tree({.value_size = value_size, .pool_size = kPoolBytes});
    ASSERT_NE(tree, nullptr);
    const fs::path folder = temporary_folder();
    ASSERT_TRUE(fs::exists(folder));

    testing::internal::CaptureStderr();
    const std::uint64_t count = fill(*tree, value_size);
    const std::string refused = field(count, 8);
    const std::string value = field(count, value_size);
    EXPECT_FALSE(tree->insert(refused.data(), 8, value.data(), value_size));
    if (value_size != 8) {
      const std::string large(kPoolBytes, 'x');
      EXPECT_FALSE(tree->update(field(1, 8).data(), 8, large.data(), large.size()));
    }
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::MatchesRegex("First failed[^\n]*max_bytes[^\n]*\n"));

    std::string found(value_size, '\0');
    EXPECT_FALSE(tree->find(refused.data(), 8, found.data()));
    EXPECT_TRUE(tree->find(field(count - 1, 8).data(), 8, found.data()));
    EXPECT_EQ(found, field(count - 1, value_size));
    EXPECT_TRUE(tree->remove(field(0, 8).data(), 8));
    tree.reset();
    EXPECT_FALSE(fs::exists(folder));
  }
}

// PiBench verifies its load, and exits at the first missing key without deleting the tree.
TEST(PiBenchDeathTest, LeavesNoFilesWhenItsHostExitsWithAFullStore) {
  const bench::ScratchDir dir;
  const auto fill_and_exit = [&] {
    const auto tree = load_tree({.value_size = 1000, .pool_size = kPoolBytes});
    fill(*tree, 1000);
    fs::create_symlink(temporary_folder(), dir.path() / "link");
    std::exit(fs::exists(dir.path() / "link/store") ? 1 : 2);
  };
  EXPECT_EXIT(fill_and_exit(), testing::ExitedWithCode(1), "First failed operation");
  ASSERT_TRUE(fs::is_symlink(dir.path() / "link"));
  EXPECT_FALSE(fs::exists(dir.path() / "link"));
}

TEST(PiBenchDeathTest, KeepsItsFilesWhenAForkedChildExits) {
  const auto tree = load_tree({});
  EXPECT_EXIT(std::exit(0), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(fs::exists(temporary_folder() / "store/pool-0000"));
}

}  // namespace
