#pragma once

#include <gtest/gtest.h>

#include "storage/expectations.hpp"
#include "store/any_store.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

using Plane = RTree<2>;

/// Whether the store passes its check and holds exactly the model.
[[nodiscard]] inline ::testing::AssertionResult holds(const Store& store, const Contents& model) {
  if (const CheckReport report = store.check(); !report.ok()) {
    return ::testing::AssertionFailure() << ::testing::PrintToString(report.problems);
  }
  const Contents found = contents_of(store);
  return ::testing::AssertionResult(found == model) << found.size() << " entries against the model's " << model.size();
}

/// The parameter is whether the store has a write buffer.
class StoreTest : public ::testing::TestWithParam<bool> {
 protected:
  [[nodiscard]] static Options options() { return {.write_buffer = GetParam(), .write_buffer_bytes = 2 * kMiB}; }
  [[nodiscard]] Store open(const Options& own = options(),
                           const detail::Environment& environment = small_environment()) const {
    return detail::open_store(dir_, own, environment);
  }
  /// The store's files as a kill would leave them.
  [[nodiscard]] Store open_killed_copy() const {
    std::filesystem::remove_all(copy_);
    std::filesystem::copy(dir_, copy_);
    return detail::open_store(copy_, options(), small_environment());
  }

  Folder folder_;
  std::filesystem::path dir_ = folder_.path() / "store";
  std::filesystem::path copy_ = folder_.path() / "copy";
  Contents model_;
};

#define PMTREE_WITH_AND_WITHOUT_BUFFER(Suite)          \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Bool(), \
                           [](const auto& test) { return test.param ? "buffered" : "direct"; })

}  // namespace pmtree::testing
