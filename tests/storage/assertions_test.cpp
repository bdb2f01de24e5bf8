// The tests' build of the library stops at a protocol's broken precondition.
#include <gtest/gtest.h>

#include "smo/updater.hpp"
#include "storage/samples.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

using detail::Epochs;
using detail::WriteGate;

/// Breaks a rule in a store of its own, since a child of `fork` cannot use its parent's.
void expect_abort(const char* rule, const std::function<void(Words&, detail::Store&, detail::Participant&)>& misuse) {
  const Folder folder;
  const auto open_and_misuse = [&] {
    auto index = open_small<Words>(folder.path());
    detail::Store& store = detail::engine_of(index).store();
    misuse(index, store, store.participants().self());
  };
  EXPECT_DEATH(open_and_misuse(), rule);
}

TEST(Assertions, PinsAndPassesComeInOrderAndDoNotNest) {
  expect_abort("pins do not nest", [](Words& index, auto& store, auto& self) {
    const Epochs::Pin pin(store.epochs(), self);
    static_cast<void>(index.get(1));
  });
  expect_abort("passes do not nest", [](Words& index, auto& store, auto& self) {
    const WriteGate::Pass pass(store.gate(), self);
    index.put(1, 1);
  });
  expect_abort("a pass is taken before any pin", [](Words& index, auto& store, auto& self) {
    const Epochs::Pin pin(store.epochs(), self);
    index.put(1, 1);
  });
  expect_abort("a writer does not wait for itself", [](Words& index, auto& store, auto& self) {
    const WriteGate::Pass pass(store.gate(), self);
    static_cast<void>(index.check());
  });
}

TEST(Assertions, OnlyAHeldLockIsReleased) { EXPECT_DEATH(detail::VersionLock().unlock(), "only its holder"); }

TEST(Assertions, ALogEntryIsNotOverwritten) {
  expect_abort("replayed before it is reused", [](Words& index, detail::Store& store, auto& /*self*/) {
    const std::array nodes = {detail::tree_root(store).head.load()};
    for (std::size_t entry = 0; entry <= detail::kSmoLaneEntries; ++entry) {
      detail::Transaction transaction(store);
      detail::SmoLog::Writer writer(detail::engine_of(index).tree().updater().log());
      writer.record(transaction, nodes);
      transaction.commit();
      writer.publish();
    }
  });
}

}  // namespace
}  // namespace pmtree::testing
