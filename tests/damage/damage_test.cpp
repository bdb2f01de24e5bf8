// Damages stores at rest, then opens, checks and salvages them. PMTREE_EVERY_PAGE=1 turns the sampling off.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <random>
#include <ranges>

#include "damage/bad_sectors.hpp"
#include "damage/specimens.hpp"
#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/engine/table_handle.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/detail/storage/pool.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using detail::kArenaOffset;
using detail::kPageBytes;
using detail::SalvageReport;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Salvaged {
  SalvageReport report;
  Records records;

  explicit Salvaged(const fs::path& dir, const detail::SalvageOptions& options = {.environment = small_environment()}) {
    const Folder copy;
    report = detail::salvage(dir, copy.path(), options);
    Findings findings = inspect(copy.path());
    EXPECT_THAT(findings.problems, IsEmpty());
    records = std::move(findings.records);
  }

  [[nodiscard]] std::vector<std::string> problems() const {
    std::vector<std::string> texts;
    texts.reserve(report.problems.size());
    for (const auto& problem : report.problems) texts.push_back(problem.text);
    return texts;
  }

  [[nodiscard]] bool warns_of(const std::string& key) const {
    return std::any_of(report.problems.begin(), report.problems.end(), [&](const SalvageReport::Problem& problem) {
      if (!problem.keys) return report.indexes.at("").kind == "rtree";
      return problem.keys->first.value_or(key) <= key && key <= problem.keys->last.value_or(key);
    });
  }
};

class Damage : public ::testing::TestWithParam<Specimen> {
 protected:
  [[nodiscard]] static bool sealed() { return GetParam().end == Specimen::closed; }

  /// Salvages the store, expects every difference to have been reported, and returns how many records are lost.
  std::size_t expect_honest_salvage() {
    const Salvaged salvaged(dir_);
    const bool is_index = GetParam().kind != Specimen::rtree;
    std::size_t lost = 0;
    for (const auto& [key, value] : records_) {
      const auto found = salvaged.records.find(key);
      if (found != salvaged.records.end() && found->second == value) continue;
      ++lost;
      // Without seals, nothing vouches for values, boxes and ids.
      const bool must_know = sealed() || (is_index && found == salvaged.records.end());
      EXPECT_TRUE(!must_know || salvaged.warns_of(key)) << key;
    }
    const std::size_t wrong = salvaged.records.size() + lost - records_.size();
    EXPECT_TRUE(!sealed() || wrong <= salvaged.report.doubtful_records);
    EXPECT_TRUE(!is_index || salvaged.report.records == salvaged.records.size());
    return lost;
  }

  static bool is_in_chunk(const fs::path& file, std::uint64_t offset) {
    return offset >= detail::Geometry(file.filename() == "pool-0000" ? 0 : 1, 8 * kMiB).chunks_offset;
  }

  /// Whether the page is neither blank nor in a free chunk.
  static bool holds_data(const std::string& pool, std::uint64_t offset) {
    if (std::string_view(pool).substr(offset, kPageBytes).find_first_not_of('\0') == std::string::npos) return false;
    if (pool.size() < detail::kMinPoolBytes) return true;  // The write log.
    detail::PoolHeader header;
    std::memcpy(&header, &pool[kArenaOffset], sizeof header);
    const detail::Geometry geometry(header.number, header.file_bytes);
    if (offset < geometry.chunks_offset) return true;
    const std::uint64_t chunk = (offset - geometry.chunks_offset) / detail::kChunkBytes;
    if (chunk >= geometry.chunk_count) return false;
    detail::ChunkEntry entry;
    std::memcpy(&entry, &pool[geometry.table_offset + chunk * sizeof entry], sizeof entry);
    return entry.allocated_blocks() != 0;
  }

  void damage_page(const fs::path& file, std::uint64_t offset, const std::string& bytes, bool with_salvage) {
    SCOPED_TRACE(file.string() + " at " + std::to_string(offset) + (bytes[0] == '\0' ? ", zeros" : ", noise"));
    overwrite(file, offset, bytes);
    // Damage to the very end of the write log looks like writes that a crash cut short.
    const bool may_pass_for_torn =
        file.filename() == "log" &&
        read_file(file).find_first_not_of('\0', offset + kPageBytes + 1024) == std::string::npos;
    if (may_pass_for_torn) return static_cast<void>(inspect(dir_));
    if (with_salvage && (offset != kArenaOffset || GetParam().two_pools)) {
      const bool reaches_log =
          file.filename() == "log" || (file.filename() == "pool-0000" && offset == detail::kLogRoot);
      EXPECT_LE(expect_honest_salvage(), is_in_chunk(file, offset) || reaches_log ? 5 * detail::kSlots : 0);
    }
    const Findings findings = inspect(dir_);
    if (sealed()) {
      EXPECT_THAT(findings.problems, Contains(HasSubstr(file)));
    } else if (findings.problems.empty() && GetParam().kind != Specimen::rtree) {
      const auto keys = [](const Records& records) { return std::views::keys(records); };
      EXPECT_TRUE(std::ranges::equal(keys(findings.records), keys(records_)));
    }
    for (const std::string& problem : findings.problems) EXPECT_THAT(problem, HasSubstr(dir_));
  }

  [[nodiscard]] std::vector<fs::path> files() const { return {fs::directory_iterator(dir_), {}}; }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  Records records_ = GetParam().build(dir_);
};

INSTANTIATE_TEST_SUITE_P(, Damage, ::testing::ValuesIn(kSpecimens), [](const auto& test) { return test.param.name; });

TEST_P(Damage, ASoundStoreIsSalvagedWholeAndLeftAsItWas) {
  std::map<fs::path, std::string> before;
  for (const fs::path& file : files()) before[file] = read_file(file);
  const Salvaged salvaged(dir_);
  EXPECT_THAT(salvaged.problems(), IsEmpty());
  EXPECT_EQ(salvaged.report.doubtful_records, 0U);
  EXPECT_TRUE(salvaged.records == records_);
  for (const fs::path& file : files()) EXPECT_TRUE(read_file(file) == before[file]);
  EXPECT_TRUE(inspect(dir_).records == records_);
}

TEST_P(Damage, AMissingOrShortFileIsNamed) {
  const Folder intact;
  fs::copy(dir_, intact.path());
  for (const fs::path& file : files()) {
    const std::uint64_t size = fs::file_size(file);
    const bool has_last_header = file.filename() == "pool-0000" && !fs::exists(dir_ / "pool-0001");
    for (const std::uint64_t kept : {size - 1, kArenaOffset + 400'000, kArenaOffset + 100, std::uint64_t{0}, size}) {
      if (kept > size) continue;
      SCOPED_TRACE(file.string() + " cut to " + std::to_string(kept));
      kept == size ? static_cast<void>(fs::remove(file)) : fs::resize_file(file, kept);
      EXPECT_THAT(inspect(dir_).problems, Contains(HasSubstr(file)));
      if (has_last_header && (kept < kArenaOffset + kPageBytes || kept == size)) {
        EXPECT_TRUE(fails(Errc::corrupt, "types are unknown", [&] { return Salvaged(dir_); }));
      } else {
        const std::size_t most_lost = records_.size() - (GetParam().two_pools ? 1 : 0);
        EXPECT_LE(expect_honest_salvage(), size == 0 || kept == size - 1 ? 0 : most_lost);
      }
      if (size == 0) break;
    }
    fs::copy(intact.path() / file.filename(), file);
  }
  EXPECT_TRUE(inspect(dir_).records == records_);
}

TEST_P(Damage, AnOverwrittenPageIsFoundAndCostsLittle) {
  const bool every_page = std::getenv("PMTREE_EVERY_PAGE") != nullptr;
  const Files intact = folder_.read();
  std::mt19937_64 random(1);
  std::size_t trials = 0;
  for (const fs::path& file : files()) {
    const std::string pool = read_file(file);
    for (std::uint64_t offset = 0; offset < pool.size() && !HasFailure(); offset += kPageBytes) {
      const bool is_metadata = offset < 2 * kPageBytes || offset - kArenaOffset < 2 * detail::kChunkBytes;
      const std::uint64_t one_in =
          (offset < kArenaOffset && file.filename() != "log" ? 200 : 4) * (PMTREE_ASAN ? 3 : 1);
      if (!holds_data(pool, offset) || !(every_page || is_metadata || random() % one_in == 0)) continue;
      std::string bytes(kPageBytes, '\0');
      for (int pattern = 0; pattern < 2; ++pattern, ++trials) {
        damage_page(
            file, offset, bytes,
            every_page ? offset >= kArenaOffset || file.filename() == "log" : random() % (is_metadata ? 3 : 8) == 0);
        overwrite(file, offset, std::string_view(pool).substr(offset, kPageBytes));
        folder_.restore(intact);
        std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<char>(random()); });
      }
    }
  }
  std::cout << trials << " pages overwritten\n";
  EXPECT_GT(trials, 12U);
}

TEST_P(Damage, ABadSectorCostsSalvageLittleAndIsNamed) {
  for (const fs::path& file : files()) {
    const std::string bytes = read_file(file);
    std::vector<std::uint64_t> pages;
    for (std::uint64_t offset = 0; offset < bytes.size(); offset += kPageBytes) {
      if (holds_data(bytes, offset) && (file.filename() == "log" || is_in_chunk(file, offset))) pages.push_back(offset);
    }
    bool named = pages.empty();
    for (std::size_t at = 0; at < pages.size(); at += pages.size() / 3 + 1) {
      SCOPED_TRACE(file.string() + " at " + std::to_string(pages[at]));
      const BadSectors bad(file, pages[at] + 512, 512);
      EXPECT_LE(expect_honest_salvage(), 5 * detail::kSlots);
      named = named || ::testing::Value(Salvaged(dir_).problems(), Contains(HasSubstr(file)));
    }
    EXPECT_TRUE(named) << file;
  }
}

TEST(StoreDamage, AnOverwrittenPageIsFoundAndCostsLittle) {
  for (const Specimen& specimen : kStoreSpecimens) {
    const Folder folder;
    Folder store;
    const Records records = specimen.build(folder.path() / "store");
    fs::copy(folder.path() / "store", store.path());
    const Files intact = store.read();
    EXPECT_TRUE(Salvaged(store.path()).records == records) << specimen.name;
    const Findings sound = inspect(store.path());
    EXPECT_TRUE(sound.problems.empty() && sound.records == records) << specimen.name;

    const fs::path pool = store.path() / "pool-0000";
    const std::string bytes = read_file(folder.path() / "store" / "pool-0000");
    unsigned found = 0;
    for (std::uint64_t offset = detail::kBuiltInRoot, page = 0; offset < bytes.size(); offset += kPageBytes) {
      // The first page of each chunk, which has its first blocks, and of the root.
      const bool chosen = offset == detail::kBuiltInRoot || offset % detail::kChunkBytes == 0;
      if (!chosen || bytes.find_first_not_of('\0', offset) >= offset + kPageBytes) continue;
      SCOPED_TRACE(std::string(specimen.name) + " at " + std::to_string(offset));
      store.restore(intact);
      overwrite(pool, offset, std::string(kPageBytes, ++page % 2 == 0 ? '\0' : '\x5a'));
      const Salvaged salvaged(store.path());
      EXPECT_TRUE(salvaged.records == records || !salvaged.problems().empty());
      EXPECT_GE(salvaged.records.size() + 5 * detail::kSlots, records.size());
      const Findings findings = inspect(store.path());
      EXPECT_TRUE(findings.records == records || !findings.problems.empty());
      found += findings.problems.empty() ? 0 : 1;
    }
    EXPECT_GT(found, 4U) << specimen.name;
  }
}

class Repair : public ::testing::Test {
 protected:
  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  fs::path first_pool_ = dir_ / "pool-0000";
  ModelOf<Strings> model_;
};

TEST_F(Repair, AWriteAndACloseDoNotHideADamagedChunkTable) {
  ModelOf<Words> model;
  auto index = open_small<Words>(dir_);
  fill(index, model, 0, 10'000);
  index.close();
  const std::uint64_t table = detail::Geometry(0, 8 * kMiB).table_offset;
  overwrite(first_pool_, table + offsetof(detail::ChunkEntry, allocated) + 1, std::string(1, '\0'));
  open_small<Words>(dir_).put(1, 2);
  index = open_small<Words>(dir_);
  EXPECT_TRUE(fails(Errc::corrupt, "chunk table", [&] { fill(index, model, 10'000, 11'000); }));
}

TEST_F(Repair, ABlockBeyondTheEndOfItsChunkIsFoundWithoutASeal) {
  ModelOf<Words> model;
  auto index = open_small<Words>(folder_.path() / "open", {.durability = Durability::process});
  fill(index, model, 0, 1000);
  fs::copy(folder_.path() / "open", dir_);
  const std::uint64_t last_word = offsetof(detail::ChunkEntry, allocated) + 8 * (detail::kBitmapWords - 1);
  overwrite(first_pool_, detail::Geometry(0, 8 * kMiB).table_offset + last_word, "\1");
  EXPECT_THAT(inspect(dir_).problems, Contains(HasSubstr(first_pool_)));
  EXPECT_TRUE(fails(Errc::corrupt, "chunk table", [&] {
    index = open_small<Words>(dir_, {.durability = Durability::process});
    fill(index, model, 1000, 2000);
  }));
}

TEST_F(Repair, PoolsOfAnotherStoreOrAnotherTimeAreRefused) {
  auto index = open_small<Strings>(dir_);
  index.close();
  fs::copy(first_pool_, folder_.path() / "earlier");
  index = open_small<Strings>(dir_);
  fill(index, model_, 0, 45, 100'000);
  index.close();
  fs::rename(folder_.path() / "earlier", first_pool_);
  EXPECT_THAT(inspect(dir_).problems, Contains(HasSubstr("pool-0001: the file is in use")));
  kSpecimens[1].build(folder_.path() / "other");
  fs::rename(folder_.path() / "other" / "pool-0000", first_pool_);
  EXPECT_THAT(inspect(dir_).problems, Contains(HasSubstr("pool-0001: the file belongs to another store")));
  EXPECT_THAT(Salvaged(dir_).problems(), Contains(HasSubstr("pool-0001: the file belongs to another store")));
}

TEST_F(Repair, SalvageRefusesWhatItShouldNotTouch) {
  EXPECT_TRUE(fails(Errc::not_found, dir_, [&] { return Salvaged(dir_); }));
  auto index = open_small<Strings>(dir_);
  EXPECT_TRUE(fails(Errc::locked, dir_, [&] { return Salvaged(dir_); }));
  index.close();
  EXPECT_TRUE(fails(Errc::invalid_argument, "empty folder", [&] { return detail::salvage(dir_, dir_); }));
}

TEST_F(Repair, WithoutAHeaderTheTypesCanBeNamed) {
  const Records records = kSpecimens[0].build(dir_);
  const detail::Schema schema = detail::read_schema(dir_);
  overwrite(first_pool_, 0, std::string(kArenaOffset + 2 * kPageBytes, 'x'));
  const Salvaged salvaged(dir_, {.schema = schema});
  EXPECT_THAT(salvaged.problems(), Contains(HasSubstr("superblock")));
  EXPECT_TRUE(salvaged.records == records);
}

TEST_F(Repair, AStoreThatWasOpenAcrossARebootIsSalvagedWithAWarning) {
  detail::Environment environment = small_environment();
  environment.boot_id = "an earlier boot";
  const Options options = {.durability = Durability::process, .numa_dirs = {folder_.path() / "node"}};
  auto index = open_small<Strings>(folder_.path() / "open", options, environment);
  fill(index, model_, 0, 5000, 1000);
  fs::copy(folder_.path() / "open", dir_);
  const Salvaged salvaged(dir_, {.numa_dirs = options.numa_dirs});
  EXPECT_THAT(salvaged.problems(), ::testing::ElementsAre(HasSubstr("reboot")));
  EXPECT_EQ(salvaged.report.doubtful_records, model_.size());
  EXPECT_TRUE(salvaged.records == model_);
}

/// Keeps the folder as a kill would have left it, at some of the moments inside a write.
struct Camera final : detail::Probe {
  Folder* folder = nullptr;
  std::vector<Files> before_commit;
  std::vector<Files> after_commit;
  std::size_t words = 0;

  void reached(detail::Moment moment) override {
    if (folder == nullptr) return;
    if (moment == detail::Moment::prepared && words == 0) before_commit.push_back(folder->read());
    if (moment == detail::Moment::word_applied && std::has_single_bit(++words)) after_commit.push_back(folder->read());
  }
  bool fencing(detail::Site site) override {
    if (folder != nullptr && site == detail::Site::node_commit) after_commit.push_back(folder->read());
    return true;
  }
};

TEST_F(Repair, SalvageFinishesACommittedBatchAndDropsAnother) {
  Camera camera;
  auto index = open_small<Strings>(dir_, {.write_buffer = false}, small_environment(&camera));
  fill(index, model_, 0, 1000);
  Strings::Batch batch;
  for (std::uint64_t number = 0; number < 1000; ++number) {
    number % 300 < 150 ? batch.erase(key_for<Strings>(number))
                       : batch.put(key_for<Strings>(number), std::string(300, 'n'));
  }
  camera.folder = &folder_;
  index.apply(batch);
  camera.folder = nullptr;
  const Records after = contents(index);
  index.close();
  ASSERT_GT(camera.after_commit.size(), 5U);
  folder_.restore(camera.before_commit.at(0));
  EXPECT_TRUE(Salvaged(dir_).records == model_);
  for (const Files& files : camera.after_commit) {
    folder_.restore(files);
    const Salvaged salvaged(dir_);
    EXPECT_THAT(salvaged.problems(), IsEmpty());
    EXPECT_TRUE(salvaged.records == after);
  }
}

TEST_F(Repair, SalvageTakesBackATornWrite) {
  Camera camera;
  auto index =
      open_small<Strings>(dir_, {.durability = Durability::adr, .emulate_pmem = true}, small_environment(&camera));
  fill(index, model_, 0, 10);
  camera.folder = &folder_;
  index.put(key_for<Strings>(3), "never whole");
  camera.folder = nullptr;
  index.close();
  folder_.restore(camera.after_commit.at(0));
  EXPECT_EQ(Salvaged(dir_).records.at(key_for<Strings>(3)), "never whole");
  overwrite(first_pool_, read_file(first_pool_).find("never whole"), "N");
  const Salvaged salvaged(dir_);
  EXPECT_THAT(salvaged.problems(), IsEmpty());
  EXPECT_TRUE(salvaged.records == model_);
}

}  // namespace
}  // namespace pmtree::testing
