#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <utility>

#include "index/stores.hpp"
#include "pmtree/store.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

/// The pairs of a range, in its order.
template <class Range>
[[nodiscard]] auto listed(const Range& range) {
  using Pair = std::ranges::range_value_t<Range>;
  using Owned =
      std::conditional_t<std::is_same_v<typename Pair::first_type, std::string_view>, std::string, std::uint64_t>;
  std::vector<std::pair<Owned, Owned>> pairs;
  for (const auto& [key, value] : range) pairs.emplace_back(key, value);
  return pairs;
}

/// Runs `act` once, in the middle of the next read that turns to the history.
struct Interruption final : detail::Probe {
  void reached(detail::Moment moment) override {
    if (moment == detail::Moment::before_history && act) std::exchange(act, nullptr)();
  }
  std::function<void()> act;
};

/// A store with one index of each layout.
class TwoIndexes {
 protected:
  explicit TwoIndexes(const Options& options = unbuffered(), const detail::Environment& environment = single_threaded())
      : store_(detail::open_store(folder_.path() / "store", options, environment)) {}

  void start_over(const Options& options, const detail::Environment& environment = single_threaded()) {
    store_.close();
    std::filesystem::remove_all(folder_.path() / "store");
    store_ = detail::open_store(folder_.path() / "store", options, environment);
    words_ = store_.index<std::uint64_t, std::uint64_t>("words");
    strings_ = store_.index<std::string, std::string>("strings");
  }

  Folder folder_;
  Store store_;
  Words words_ = store_.index<std::uint64_t, std::uint64_t>("words");
  Strings strings_ = store_.index<std::string, std::string>("strings");
};

class InEveryMode : public ::testing::TestWithParam<Mode>, protected TwoIndexes {
 protected:
  InEveryMode() : TwoIndexes(GetParam().options) {}
};

#define PMTREE_IN_EVERY_MODE(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(every_mode()), [](const auto& test) { return test.param.name; })

}  // namespace pmtree::testing
