// The tests' build of the library stops at a protocol's broken precondition.
#include <gtest/gtest.h>

#include "pmtree/detail/tree/forest.hpp"
#include "storage/samples.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

using detail::Epochs;
using detail::WriteGate;

/// Breaks a rule in a store of its own, since a child of `fork` cannot use its parent's.
void expect_abort(const char* rule, const std::function<void(Words&, detail::Storage&, detail::Participant&)>& misuse) {
  const Folder folder;
  const auto open_and_misuse = [&] {
    auto index = open_small<Words>(folder.path());
    detail::Storage& storage = detail::engine_of(index).storage();
    misuse(index, storage, storage.participants().self());
  };
  EXPECT_DEATH(open_and_misuse(), rule);
}

TEST(Assertions, PinsAndPassesComeInOrderAndDoNotNest) {
  expect_abort("pins do not nest", [](Words& index, auto& storage, auto& self) {
    const Epochs::Pin pin(storage.epochs(), self);
    static_cast<void>(index.get(1));
  });
  expect_abort("passes do not nest", [](Words& index, auto& storage, auto& self) {
    const WriteGate::Pass pass(storage.gate(), self);
    index.put(1, 1);
  });
  expect_abort("a pass is taken before any pin", [](Words& index, auto& storage, auto& self) {
    const Epochs::Pin pin(storage.epochs(), self);
    index.put(1, 1);
  });
  expect_abort("a writer does not wait for itself", [](Words& index, auto& storage, auto& self) {
    const WriteGate::Pass pass(storage.gate(), self);
    static_cast<void>(index.check());
  });
}

TEST(Assertions, OnlyAHeldLockIsReleased) { EXPECT_DEATH(detail::VersionLock().unlock(), "only its holder"); }

TEST(Assertions, ALogEntryIsNotOverwritten) {
  expect_abort("replayed before it is reused", [](Words& index, detail::Storage& storage, auto& /*self*/) {
    const std::array nodes = {detail::tree_root(storage).built_in.head.load()};
    for (std::size_t entry = 0; entry <= detail::kSmoLaneEntries; ++entry) {
      detail::AtomicUpdate update(storage);
      detail::SmoLog::Writer writer(detail::engine_of(index).tree().forest().updater().log());
      writer.record(update, nodes);
      update.commit();
      writer.publish();
    }
  });
}

}  // namespace
}  // namespace pmtree::testing
