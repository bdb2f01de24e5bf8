#include <dlfcn.h>

#include <thread>

#include "host/helpers.hpp"

namespace pmtree::testing {
namespace {

TEST(Plugin, CanBeUnloadedBeforeTheThreadsThatUsedItEnd) {
  const Folder folder;
  in_child([&] {
    for (std::uint64_t visit = 1; visit <= 3; ++visit) {
      std::jthread([&] {
        void* const plugin = dlopen(PLUGIN, RTLD_NOW);
        ASSERT_NE(plugin, nullptr) << dlerror();
        const auto count_visit = reinterpret_cast<std::uint64_t (*)(const char*)>(dlsym(plugin, "count_visit"));
        EXPECT_EQ(count_visit(folder.path().c_str()), visit);
        EXPECT_EQ(dlclose(plugin), 0);
        EXPECT_EQ(dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD), nullptr) << "it is still loaded, so this proves nothing";
      }).join();
      in_child([] {});  // Its handlers for `fork` must have gone with it.
    }
  });
  EXPECT_EQ(Words::open(folder.path()).size(), 3U);
}

}  // namespace
}  // namespace pmtree::testing
