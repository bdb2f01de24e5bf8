#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <string_view>

#include "storage/samples.hpp"

namespace pmtree::testing {

/// Whether `work` throws an Error with this code, and with `words` in its message.
template <class F>
[[nodiscard]] ::testing::AssertionResult fails(Errc code, const std::string& words, const F& work) {
  const std::optional<Error> error = error_of(work);
  if (!error) return ::testing::AssertionFailure() << "nothing was thrown";
  const bool expected = error->code() == code && std::string_view(error->what()).find(words) != std::string_view::npos;
  return ::testing::AssertionResult(expected) << to_string(error->code()) << ": " << error->what();
}

/// Whether the index passes its check and holds exactly the model.
template <class Store>
[[nodiscard]] ::testing::AssertionResult is_whole(const Store& index, const ModelOf<Store>& model) {
  if (const CheckReport report = index.check(); !report.ok()) {
    return ::testing::AssertionFailure() << ::testing::PrintToString(report.problems);
  }
  return ::testing::AssertionResult(index.size() == model.size() && contents(index) == model)
         << index.size() << " entries against the model's " << model.size();
}

/// Runs `work` in a child process, where expectations count as they do here.
template <class F>
void in_child(const F& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_NE(child, -1);
  if (child == 0) {
    EXPECT_NO_THROW(work());
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0) << "the child failed, or got a signal";
}

}  // namespace pmtree::testing
