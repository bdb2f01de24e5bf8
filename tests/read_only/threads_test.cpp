// A reader's own threads, while writers come and go.
#include <gtest/gtest.h>

#include <thread>

#include "read_only/workload.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

TEST(ReadOnlyThreads, ShareOneStoreWhileWritersComeAndGo) {
  const Folder folder;
  const Progress progress;
  static_cast<void>(Writer(folder.path(), kModes.back(), progress));
  Reader reader(folder.path(), progress);
  const auto read = [&](const std::stop_token& stop, std::uint64_t seed) {
    for (std::mt19937_64 random(seed); !stop.stop_requested();) {
      ASSERT_NO_THROW(reader.read(random));
      if (random() % 256 != 0) continue;
      const std::optional<Errc> code = code_of([&] { EXPECT_TRUE(reader.store().check().ok()); });
      ASSERT_EQ(code.value_or(Errc::unsupported), Errc::unsupported);
    }
  };
  const std::array<std::jthread, 2> threads = {std::jthread(read, 1), std::jthread(read, 2)};
  for (const Mode& mode : kModes) {
    Writer writer(folder.path(), mode, progress);
    for (int step = 0; step < (PMTREE_TSAN || PMTREE_ASAN ? 130 : 1000); ++step) writer.step();
  }
}

}  // namespace
}  // namespace pmtree::testing
