#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "index/stores.hpp"
#include "pmtree/index.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

using Words = Index<std::uint64_t, std::uint64_t>;
using Strings = Index<std::string, std::string>;

class InFolder : public ::testing::Test {
 protected:
  [[nodiscard]] std::filesystem::path path(const std::string& name = "store") const { return folder_.path() / name; }

  template <class Store>
  [[nodiscard]] Store open(const std::string& name = "store",
                           const detail::Environment& environment = single_threaded()) {
    return detail::open_index<typename Store::key_type, typename Store::mapped_type>(path(name), options_, environment);
  }

  Options options_ = unbuffered();

 private:
  Folder folder_;
};

class InEveryMode : public InFolder, public ::testing::WithParamInterface<Mode> {
 protected:
  InEveryMode() { options_ = GetParam().options; }
};

template <class Key, class Range>
std::vector<Key> keys_in(Range&& range) {
  std::vector<Key> keys;
  for (const auto& [key, value] : range) keys.emplace_back(key);
  return keys;
}

template <class T>
std::vector<T> reversed(const std::vector<T>& items) {
  return {items.rbegin(), items.rend()};
}

}  // namespace pmtree::testing
