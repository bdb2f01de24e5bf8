// The write buffer when DRAM runs out. ThreadSanitizer allows no `operator new` of a program's own.
#include "buffer/fixture.hpp"
#include "index/stores.hpp"
#include "storage/counted_new.hpp"

namespace pmtree::testing {
namespace {

using OutOfMemory = BufferFixture;

// The drain has put the key into the tree and stopped after it. Memory runs out once the log has the erase.
TEST_F(OutOfMemory, AKeyThatIsErasedFromAFullStoreStaysErased) {
  static bool is_short = false;
  FileWatch watch([](FileOp operation, const fs::path& file) {
    is_short = is_short || (new_shall_fail != nullptr && is_log_sync(operation, file));
    return 0;
  });
  Options options = buffered(kMiB);
  options.max_bytes = 9 * kMiB;
  auto index = open(options);
  ASSERT_TRUE(fails(Errc::no_space, "max_bytes", [&] { fill(index, model_, 0, UINT32_MAX, 600); }));
  index.close();
  index = open(options, watched_by(&watch));
  const std::string first_logged = key_for<Strings>(drained(index));
  const auto erase_up_to = [&](const std::string& end) {
    index.erase_range("", end);
    model_.erase(model_.begin(), model_.lower_bound(end));
  };
  erase_up_to(key_for<Strings>(100));
  ASSERT_FALSE(index.erase("absent"));  // It drains as far as there is room.
  ASSERT_TRUE(detail::engine_of(index).own_buffer()->find(first_logged));

  new_shall_fail = []() noexcept { return std::exchange(is_short, false); };
  EXPECT_FALSE(error_of([&] { index.erase(first_logged); }));
  new_shall_fail = nullptr;
  model_.erase(first_logged);
  erase_up_to(first_logged);
  index.close();
  EXPECT_FALSE(fs::exists(dir_ / "log"));
  EXPECT_TRUE(is_whole(open(options), model_));
}

// Ascending writes are gathered piece by piece during their merge. The last ones are out of order, and large.
TEST_F(OutOfMemory, ADrainThatFailsAtAnyAllocationLosesNothing) {
  static unsigned allocations_left = 0;
  detail::Environment environment = watched_by(nullptr);
  environment.drain_piece_bytes = 1;
  environment.buffer_range_entries = 8;
  for (unsigned allocations = 1; allocations_left == 0; ++allocations) {
    fs::remove_all(dir_);
    model_.clear();
    auto index = open(buffered(kMiB), environment);
    fill(index, model_, 0, 20);
    fill(index, model_, 20, 24, 5000);
    fill(index, model_, 24, 60);

    allocations_left = allocations;
    new_shall_fail = []() noexcept {
      if (allocations_left == 0) return false;
      return --allocations_left == 0;
    };
    try {
      buffer_of(index).drain_step();
    } catch (const std::exception&) {
      EXPECT_EQ(allocations_left, 0U);
    }
    new_shall_fail = nullptr;
    index.close();
    ASSERT_FALSE(fs::exists(dir_ / "log"));
    ASSERT_TRUE(is_whole(open({}), model_)) << allocations;
  }
}

}  // namespace
}  // namespace pmtree::testing
