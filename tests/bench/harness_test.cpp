#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <numeric>
#include <set>

#include "engines/checked_store.hpp"
#include "plan/generator.hpp"
#include "plan/sources.hpp"
#include "run/disk_usage.hpp"
#include "run/race.hpp"
#include "scratch_dir.hpp"

namespace ycsb {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int kDraws = 50'000;

Workload workload(std::string_view name, std::initializer_list<std::string_view> assignments = {}) {
  Properties properties = built_in_workload(name);
  assign_property("recordcount=1000", properties);
  assign_property("operationcount=1000", properties);
  for (const std::string_view assignment : assignments) assign_property(assignment, properties);
  return parse_workload(std::string(name), properties);
}

/// The share of draws on 1,000 records for which `counts` holds.
template <class Predicate>
double share(const Workload& spec, Predicate counts, KeyType keys = KeyType::string) {
  Generator generator(spec, keys, 1000, 1);
  int hits = 0;
  for (int i = 0; i < kDraws; ++i) hits += counts(generator.next()) ? 1 : 0;
  return static_cast<double>(hits) / kDraws;
}

TEST(Generator, MakesTheKeysOfYcsb) {
  // FNV-1a-64 of eight zero bytes is 0xa8c7f832281a39c5, which is negative.
  EXPECT_EQ(Generator(workload("a"), KeyType::integer, 0, 0).next_insert().request.number, 0 - 0xa8c7f832281a39c5);
  EXPECT_EQ(Generator(workload("a"), KeyType::string, 0, 0).next_insert().request.text, "user6284781860667377211");
  const Workload padded = workload("a", {"insertorder=ordered", "zeropadding=5", "keyprefix=k/"});
  EXPECT_EQ(Generator(padded, KeyType::string, 42, 0).next_insert().request.text, "k/00042");
}

TEST(Generator, HasTheSkewOfYcsb) {
  EXPECT_NEAR(zeta(10'000'000'000, 0.99), 26.46902820178302, 1e-7);
  const auto hottest = [](const Generator::Draw& draw) { return draw.request.text == "user1573987489603120213"; };
  EXPECT_NEAR(share(workload("c"), hottest), 0.039, 0.003);
  EXPECT_NEAR(share(workload("c", {"zipfianconstant=0"}), hottest), 0.001, 0.0006);
}

TEST(Generator, MixesAsEachWorkloadSays) {
  for (const auto& [name, kind, expected] : std::vector<std::tuple<std::string, Kind, double>>{
           {"a", Kind::update, 0.5},
           {"b", Kind::update, 0.05},
           {"c", Kind::read, 1},
           {"d", Kind::insert, 0.05},
           {"e", Kind::scan, 0.95},
           {"f", Kind::read_modify_write, 0.5},
       }) {
    const auto is_kind = [wanted = kind](const Generator::Draw& draw) { return draw.request.kind == wanted; };
    EXPECT_NEAR(share(workload(name), is_kind, KeyType::integer), expected, 0.01) << name;
  }
}

TEST(Generator, LatestFollowsTheNewestRecord) {
  std::uint64_t newest = 999;
  const double on_newest = share(workload("d"), [&](const Generator::Draw& draw) {
    if (draw.request.kind == Kind::insert) ++newest;
    EXPECT_LE(draw.record, newest);
    return draw.request.kind == Kind::read && draw.record == newest;
  });
  EXPECT_NEAR(on_newest, 0.95 / zeta(2250, 0.99), 0.01);
}

TEST(Generator, HotspotsTakeEightyPercent) {
  const auto hot_record = [](const Generator::Draw& draw) { return draw.record < 200; };
  EXPECT_NEAR(share(workload("c", {"requestdistribution=hotspot"}), hot_record), 0.8, 0.01);
  const auto hot_key = [](const Generator::Draw& draw) { return draw.request.number < (std::uint64_t{1} << 63) / 5; };
  EXPECT_NEAR(share(workload("insert", {"insertorder=hotspot"}), hot_key, KeyType::integer), 0.8, 0.01);
}

TEST(Generator, ScanLengthsCoverTheirRange) {
  std::set<std::uint32_t> lengths;
  Generator generator(workload("scan", {"minscanlength=98"}), KeyType::integer, 1000, 1);
  for (int i = 0; i < 100; ++i) lengths.insert(generator.next().request.scan_length);
  EXPECT_THAT(lengths, ElementsAre(98, 99, 100));
}

TEST(Planner, KeepsAllUsesOfANewKeyOnTheThreadThatInsertsIt) {
  const Plan plan = plan_workloads({workload("d", {"threadcount=3"})}, KeyType::integer, {});
  std::set<std::uint64_t> loaded;
  for (const Lane& lane : plan.phases[0].lanes) {
    EXPECT_NEAR(static_cast<double>(lane.operations.size()), 333, 1);
    for (const Operation& op : lane.operations) loaded.insert(op.key);
  }
  for (const Lane& lane : plan.phases[1].lanes) {
    std::set<std::uint64_t> present = loaded;
    for (const Operation& op : lane.operations) {
      EXPECT_EQ(present.insert(op.key).second, op.kind == Kind::insert);
    }
    EXPECT_GT(present.size(), loaded.size());
  }
}

TEST(Latency, PercentilesAreByNearestRank) {
  std::vector<float> samples(20'000);
  std::iota(samples.rbegin(), samples.rend(), 1.0F);
  EXPECT_THAT(summarize(samples).nanoseconds, ElementsAre(10'000, 18'000, 19'800, 19'980, 19'998, 20'000));
}

TEST(DiskUsage, CountsAllocatedBlocksAndNotLengths) {
  constexpr std::size_t kBytes = 8 << 20;
  const bench::ScratchDir dir;
  const auto usage = [&] { return static_cast<double>(disk_usage(dir.path())) / kBytes; };

  std::ofstream(dir.path() / "sparse").close();
  std::filesystem::resize_file(dir.path() / "sparse", 100 * kBytes);
  EXPECT_EQ(usage(), 0);

  std::filesystem::create_directory(dir.path() / "folder");
  std::ofstream(dir.path() / "folder/written") << std::string(kBytes, 'x');
  std::filesystem::create_symlink("folder/written", dir.path() / "link");
  EXPECT_NEAR(usage(), 1, 0.01);

  const int reserved = creat((dir.path() / "reserved").c_str(), 0600);
  ASSERT_EQ(fallocate(reserved, FALLOC_FL_KEEP_SIZE, 0, kBytes), 0);
  close(reserved);
  EXPECT_NEAR(usage(), 2, 0.01);
}

enum class Fault { none, drops_insert, drops_update, misses, wrong_value, short_scan, late_scan, repeats, skips };

/// The fault of the engine named "faulty".
Fault next_fault = Fault::none;

/// A map that makes one kind of mistake, on a few keys.
template <class Key, class Value>
struct Faulty {
  Faulty(const StoreConfig& config, const Plan& /*plan*/)
      : fault(config.dir.filename() == "faulty" ? next_fault : Fault::none) {}
  std::uint64_t used_bytes() { return map.size(); }
  void sync_and_close() {}

  struct Session {
    Session(Faulty& opened, Sharing /*sharing*/) : engine(opened) {}

    bool strikes(Fault kind, Key key) const { return engine.fault == kind && (tag_of(key) >> 58) == 0; }

    template <class See>
    void get(Key key, const See& see) {
      const auto found = strikes(Fault::wrong_value, key) ? engine.map.begin() : engine.map.find(key);
      if (found != engine.map.end() && !strikes(Fault::misses, key)) see(found->second);
    }

    bool insert(Key key, Value value) {
      return strikes(Fault::drops_insert, key) || engine.map.emplace(key, value).second;
    }

    void put(Key key, Value value) {
      if (!strikes(Fault::drops_update, key)) engine.map[Owned<Key>(key)] = value;
    }

    template <class Visit>
    void scan(Key from, std::size_t limit, const Visit& visit) {
      const bool audit = from == Key{};
      auto at = strikes(Fault::late_scan, from) ? engine.map.upper_bound(from) : engine.map.lower_bound(from);
      if (strikes(Fault::short_scan, from)) --limit;
      for (std::size_t count = 0; count < limit && at != engine.map.end(); ++at) {
        if (!audit && count > 0 && count < 50 && strikes(Fault::skips, at->first) && std::next(at) != engine.map.end())
          ++at;
        if (!audit && strikes(Fault::repeats, at->first)) visit(at->first, at->second);
        visit(at->first, at->second);
        ++count;
      }
    }

    Faulty& engine;
  };

  Fault fault;
  std::map<Owned<Key>, Owned<Value>, std::less<>> map;
};

/// Races a sound map against one with `fault`.
Results race_with(Fault fault, const Workload& spec, KeyType keys, std::size_t repeats = 1) {
  next_fault = fault;
  const bench::ScratchDir dir;
  const Race race{.engines = {{.name = "sound", .setup = "", .open = open_checked<Faulty>},
                              {.name = "faulty", .setup = "", .open = open_checked<Faulty>}},
                  .config = {.dir = dir.path()},
                  .repeats = repeats};
  return run_race(race, plan_workloads({spec}, keys, {}));
}

TEST(Race, CatchesEveryKindOfWrongResult) {
  struct Case {
    Fault fault;
    Workload spec;
    std::string message;
  };
  for (const Case& wrong : std::vector<Case>{
           {Fault::drops_insert, workload("insert"), "records instead of 2000"},
           {Fault::drops_update, workload("get", {"updateproportion=1"}), "a read returned the wrong value"},
           {Fault::drops_update, workload("a", {"readproportion=0"}), "lost an update"},
           {Fault::misses, workload("get"), "a read missed"},
           {Fault::misses, workload("get-many"), "a read missed"},
           {Fault::wrong_value, workload("get-dependent", {"fieldlength=20"}), "a read returned the wrong value"},
           {Fault::short_scan, workload("scan"), "wrong number of records"},
           {Fault::late_scan, workload("scan"), "began in the wrong place"},
           {Fault::repeats, workload("scan"), "a scan"},
           {Fault::skips, workload("scan"), "the scans of sound and faulty returned different records"},
       }) {
    for (const KeyType keys : {KeyType::integer, KeyType::string}) {
      EXPECT_NO_THROW(race_with(Fault::none, wrong.spec, keys));
      EXPECT_THAT([&] { race_with(wrong.fault, wrong.spec, keys); },
                  ThrowsMessage<WrongResult>(HasSubstr(wrong.message)));
    }
  }
}

TEST(Race, ReportsTheMedianOfItsRepeats) {
  const Result result = race_with(Fault::none, workload("a"), KeyType::integer, 3)[1][1];
  std::multiset<double> seconds;
  for (const Measurement& repeat : result.repeats) seconds.insert(repeat.seconds);
  ASSERT_EQ(seconds.size(), 3U);
  EXPECT_EQ(result.median.seconds, *std::next(seconds.begin()));
}

}  // namespace
}  // namespace ycsb
