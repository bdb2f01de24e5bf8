// The upgrade of the archived stores of format 1, under the power-loss simulator.
#include <gtest/gtest.h>

#include <cstring>

#include "compatibility/archive.hpp"
#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "storage/samples.hpp"
#include "store/any_store.hpp"
#include "support/crash_simulator.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using detail::PoolHeader;

/// An archive, unpacked.
struct Archived {
  explicit Archived(const std::string& name) {
    require(run_tar(folder.path(), "xf '" PMTREE_STORES "/format1_" + name + ".tar.xz'"), "tar failed");
    listing = read_file(folder.path() / "records");
    fs::remove(folder.path() / "records");
  }

  Folder folder;
  fs::path dir = folder.path() / "store";
  std::string listing;
};

PoolHeader header_in(const fs::path& dir) {
  PoolHeader header = {};
  detail::File(dir / "pool-0000", detail::File::Mode::read)
      .read(detail::kArenaOffset, std::as_writable_bytes(std::span(&header, 1)));
  return header;
}

/// What the first release asks of the first pool's header before it reads anything else.
bool first_release_accepts(const fs::path& dir) {
  const PoolHeader header = header_in(dir);
  return header.format == 1 && header.checksum == header.expected_checksum();
}

/// Opens the store, adds an index, and closes it, with crashes throughout. Returns the first failure.
std::string upgrade_under_crashes(const Archived& archived, const Files& files, Durability mode,
                                  const CrashPlan& plan) {
  bool created = false;
  const std::function<void(Image&)> verify = [&](Image& image) {
    const Machine machine = image.boot(verify);
    const bool accepted = first_release_accepts(machine.dir);
    Store store = detail::open_store(machine.dir, machine.options, machine.environment);
    Contents contents = contents_of(store);
    const bool has_new = contents.erase("w_new") + contents.erase("w_later") != 0;
    require(store.names().back() == "w_new" || !created, "the new index is lost");
    require(!has_new || !accepted, "the first release would open a store that has named indexes");
    require(listing_of(contents) == archived.listing, "the old records have changed");
    if (image.simulator() != nullptr) carry_out(store, {creation_of("w_later")});
    require_sound(store.check());
  };
  Simulator simulator(files, plan, [&](Image& image) { verify(image); });
  const Machine machine = simulator.boot(mode);
  Store store = detail::open_store(machine.dir, machine.options, machine.environment);
  carry_out(store, {creation_of("w_new")});
  created = true;
  simulator.plan().point_share = 1;
  simulator.crash_point();
  simulator.plan().point_share = 0;
  store.close();
  return simulator.tally().images != 0 ? simulator.failure() : "no image was made";
}

class Upgrade : public ::testing::TestWithParam<Specimen> {
 protected:
  Archived archived_{GetParam().name};
};

INSTANTIATE_TEST_SUITE_P(, Upgrade, ::testing::ValuesIn(kSpecimens), [](const auto& test) { return test.param.name; });

TEST_P(Upgrade, SurvivesPowerLoss) {
  const Files files = archived_.folder.read();
  for (const Durability mode : {Durability::adr, Durability::sync}) {
    // Replaying a log has hundreds of crash points, which the buffer's own tests cover.
    const double share = (GetParam().end == Specimen::killed_with_log ? 0.04 : 0.7) * (PMTREE_ASAN ? 0.15 : 1);
    const CrashPlan plan = {.point_share = share, .images_a_point = 3, .kill_share = 0, .recrash_share = 0};
    EXPECT_EQ(upgrade_under_crashes(archived_, files, mode, plan), "") << to_string(mode);
  }
}

TEST_P(Upgrade, NeedsNoSpaceAndKeepsTheFirstReleaseOut) {
  std::uint64_t bytes = 0;
  for (const auto& file : fs::directory_iterator(archived_.dir)) bytes += file.file_size();
  ASSERT_TRUE(first_release_accepts(archived_.dir));
  Store store = detail::open_store(archived_.dir, {.max_bytes = bytes}, small_environment());
  const PoolHeader header = header_in(archived_.dir);
  EXPECT_TRUE(header.format == 2 && header.checksum == header.expected_checksum());
  EXPECT_LE(store.stats().file_bytes, bytes);
  EXPECT_TRUE(listing_of(contents_of(store)) == archived_.listing);
  EXPECT_TRUE(store.drop(""));
  EXPECT_EQ(store.stats().used_bytes, 0U);
  EXPECT_TRUE(store.check().ok());
}

TEST(UpgradeOfWords, GoesOnFromEitherHalfOfATornHeader) {
  for (const std::size_t offset : {offsetof(PoolHeader, checksum), offsetof(PoolHeader, format)}) {
    const Archived archived("words");
    const PoolHeader upgraded = header_in(archived.dir).in_format(2);
    overwrite(archived.dir / "pool-0000", detail::kArenaOffset + offset,
              {reinterpret_cast<const char*>(&upgraded) + offset, 8});
    const Findings findings = inspect(archived.dir);
    EXPECT_TRUE(findings.problems.empty() && listing_of(findings.records) == archived.listing);
    const PoolHeader after = header_in(archived.dir);
    EXPECT_TRUE(after.format == 2 && after.checksum == upgraded.checksum);
  }
}

TEST(UpgradeOfWords, IsNotMadeByAnOpenWithOtherTypes) {
  const Archived archived("words");
  EXPECT_EQ(code_of([&] { return Strings::open(archived.dir); }), Errc::type_mismatch);
  EXPECT_TRUE(first_release_accepts(archived.dir));
}

TEST(UpgradeOfWords, IsFinishedAfterAKill) {
  Archived archived("words");
  const CrashPlan plan = {.point_share = PMTREE_ASAN ? 0.1 : 0.3, .images_a_point = 2, .kill_share = 0.5};
  EXPECT_EQ(upgrade_under_crashes(archived, archived.folder.read(), Durability::adr, plan), "");
}

TEST(UpgradeOfWords, NeedsItsFlush) {
  Archived archived("words");
  const CrashPlan plan = {.images_a_point = 8, .dropped = Barrier{detail::Site::upgraded_header, false}};
  EXPECT_NE(upgrade_under_crashes(archived, archived.folder.read(), Durability::adr, plan).find("the first release"),
            std::string::npos);
}

// The state then says that the upgrade is done, so a run that follows a kill does not repeat it.
TEST(UpgradeOfWords, NeedsItsFence) {
  Archived archived("words");
  const CrashPlan plan = {.images_a_point = 4,
                          .kill_share = 1,
                          .recrash_share = 0,
                          .later_point_share = 1,
                          .dropped = Barrier{detail::Site::upgraded_header, true}};
  const std::string failure = upgrade_under_crashes(archived, archived.folder.read(), Durability::adr, plan);
  EXPECT_NE(failure.find("the first release"), std::string::npos) << failure;
}

}  // namespace
}  // namespace pmtree::testing
