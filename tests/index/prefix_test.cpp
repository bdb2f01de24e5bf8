// Packed nodes store their keys' common start once, and a short scan copies only the records that the sentinels point
// to. Their records keep within blocks of the media.
#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "index/fixture.hpp"
#include "pmtree/detail/data/order_cache.hpp"
#include "pmtree/store.hpp"
#include "storage/expectations.hpp"

namespace pmtree::testing {
namespace {

using Prefixes = InFolder;
using Model = std::map<std::string, std::string>;
using Records = std::vector<std::pair<std::string, std::string>>;

/// Stretches of every length are shared, by keys on both sides of the longest that a node holds.
std::string nested_key(std::mt19937_64& random) {
  std::string key;
  for (const std::size_t stretch : {3U, 30U, 205U, 9U}) {
    key.append(stretch, static_cast<char>(random() % 16 == 0 ? 0xff : 'a'));
    if (random() % 4 == 0) break;
  }
  if (random() % 32 == 0) key.resize(random() % key.size());
  for (std::uint64_t digits = random() % 12; digits != 0; --digits) key += static_cast<char>(random() % 3 * 0x7f);
  return key;
}

Records scan_of(const Strings& index, const std::string& from, std::size_t limit) {
  Records found;
  index.scan(from, limit, [&](std::string_view key, std::string_view value) { found.emplace_back(key, value); });
  return found;
}

void expect_same_around(const Strings& index, const Model& model, const std::string& key) {
  for (const std::size_t limit : {1U, 12U, 13U, 70U}) {
    Records expected;
    for (auto at = model.lower_bound(key); at != model.end() && expected.size() < limit; ++at)
      expected.emplace_back(*at);
    ASSERT_TRUE(scan_of(index, key, limit) == expected) << limit;
  }
  auto below = std::make_reverse_iterator(model.lower_bound(key));
  for (int steps = 0; const auto& [found, value] : index.range("", key).reversed()) {
    ASSERT_TRUE(below != model.rend() && found == below->first && value == below->second);
    ++below;
    if (++steps == 40) return;
  }
  ASSERT_TRUE(below == model.rend());
}

TEST_F(Prefixes, EveryCallAgreesWithAMap) {
  for (const std::size_t value_bytes : {4U, 200U}) {
    const std::string name = std::to_string(value_bytes);
    auto index = open<Strings>(name);
    Model model;
    std::mt19937_64 random(value_bytes);  // NOLINT(bugprone-random-generator-seed)
    for (int step = 0; step < 4000; ++step) {
      const std::string key = nested_key(random);
      if (step % 1000 < 700) {
        index.put(key, model[key] = std::to_string(step) + std::string(random() % value_bytes, 'v'));
      } else if (const auto next = model.lower_bound(key); next != model.end()) {
        ASSERT_TRUE(index.erase(next->first));
        model.erase(next);
      }
      const std::string other = nested_key(random);
      ASSERT_EQ(index.get(other), model.contains(other) ? std::optional(model[other]) : std::nullopt);
      if (step % 8 == 0) {
        ASSERT_NO_FATAL_FAILURE(expect_same_around(index, model, other)) << step;
      }
      if (step % 1500 == 1499) index.store().compact();
    }
    expect_sound(index);
    index.close();

    // A drain merges with such nodes, and a reader in another process has a scanner of its own.
    const Records all(model.begin(), model.end());
    EXPECT_TRUE(scan_of(Strings::open(path(name), {.read_only = true}), "", SIZE_MAX) == all);
    index = Strings::open(path(name), {.durability = Durability::deferred});
    for (int step = 0; step < 50; ++step) {
      const std::string key = nested_key(random);
      index.put(key, model[key] = "drained");
    }
    expect_sound(index);
    EXPECT_TRUE(scan_of(index, "", SIZE_MAX) == Records(model.begin(), model.end()));
  }
}

TEST_F(Prefixes, ALongCommonStartTakesLittleRoom) {
  const auto bytes_with = [&](const std::string& start) {
    auto index = open<Strings>(std::to_string(start.size()));
    for (std::uint64_t at = 0; at < 5000; ++at) index.put(start + std::to_string(detail::mix(at)), "value");
    return index.stats().used_bytes;
  };
  EXPECT_LT(bytes_with(std::string(200, 'p')), bytes_with("") * 3 / 2);
}

TEST_F(Prefixes, OrdersTakeMemoryOnlyOnceScansRepeat) {
  detail::Environment environment = single_threaded();
  environment.sorts_before_caching = 10;
  auto index = open<Strings>("store", environment);
  for (const char* const key : {"b", "a"}) index.put(key, "");
  auto& tree = detail::engine_of(index).tree();
  for (unsigned scans = 0; scans <= 12; ++scans) {
    EXPECT_EQ(tree.orders().entry_for(tree.last()) != nullptr, scans > 10) << scans;
    EXPECT_EQ(scan_of(index, "", 2), (Records{{"a", ""}, {"b", ""}}));
  }
}

TEST_F(Prefixes, ShortRecordsOfOneSizeDoNotStraddleBlocksOfTheMedia) {
  auto index = open<Strings>();
  auto& tree = detail::engine_of(index).tree();
  for (std::uint64_t number = 0; number < 22; ++number) index.put(padded(number), std::string(17, 'v'));
  const auto& node = tree.node_at(tree.last());
  ASSERT_EQ(node.count(), 22U);
  for (unsigned slot = 0; slot < 22; ++slot) {
    const std::string_view record = detail::PackedLayout::Stored(node, slot).bytes();
    EXPECT_LE(reinterpret_cast<std::uintptr_t>(record.data()) % detail::kMediaBytes + record.size(),
              detail::kMediaBytes);
  }
}

TEST_F(Prefixes, ShortScansSeeWholeRecordsBesideAWriter) {
  constexpr std::uint64_t kKeys = 200;
  auto index = open<Strings>("store", small_pools());
  const auto key = [](std::uint64_t number) { return "a common start " + padded(number, 6); };
  for (std::uint64_t number = 0; number < kKeys; ++number) index.put(key(number * 7 % kKeys), "v");
  std::atomic<bool> done = false;
  const std::jthread reader([&] {
    for (std::uint64_t first = 0; !done; first = (first + 1) % (kKeys - 3)) {
      const Records found = scan_of(index, key(first), 3);
      ASSERT_EQ(found.size(), 3U);
      for (std::uint64_t at = 0; const auto& [own, value] : found) {
        EXPECT_TRUE(own == key(first + at++) && value.find_first_not_of(value.front()) == std::string::npos);
      }
    }
  });
  for (std::uint64_t round = 0; round < 20'000; ++round) {
    index.put(key(detail::mix(round) % kKeys), std::string(1 + round % 300, static_cast<char>(round)));
  }
  done = true;
}

}  // namespace
}  // namespace pmtree::testing
