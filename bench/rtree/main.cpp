// Inserts boxes one by one into each R-tree, then runs the same window queries on each. docs/rtree.md has the method.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <functional>
#include <future>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "data.hpp"
#include "pmtree/index.hpp"
#include "pmtree/rtree.hpp"
#include "scratch_dir.hpp"
#include "subject.hpp"

namespace bench {
namespace {

namespace fs = std::filesystem;
using Tree = pmtree::RTree<2>;

constexpr std::array<unsigned, 3> kWindowHits = {10, 100, 1000};

struct Settings {
  std::size_t boxes = 500'000;
  std::size_t query_hits = 5'000'000;
  std::size_t synced_inserts = 2'000;
  unsigned rounds = 3;
  std::vector<unsigned> threads = {1, 2};
  std::vector<std::string> data = {"uniform", "clustered"};
  std::vector<std::string> subjects;
  fs::path memory_dir = default_scratch_parent();
  fs::path disk_dir = ".";
  bool cpu_time = false;
};

struct Setup {
  pmtree::Options options;
  bool one_lock = false;
  bool reopens = false;  ///< After the inserts, which drains them.
};

class PmtreeSubject final : public Subject {
 public:
  PmtreeSubject(const fs::path& dir, const Setup& setup, std::span<const Rectangle> loaded)
      : dir_(dir), setup_(setup), tree_(Tree::open(dir, setup.options)) {
    std::vector<Tree::Entry> entries;
    entries.reserve(loaded.size());
    for (const Rectangle& box : loaded) entries.push_back({{box.min, box.max}, entries.size()});
    tree_.bulk_load(entries);
  }

  void insert(const Rectangle& box, std::uint64_t id) override {
    std::unique_lock guard(tree_lock_, std::defer_lock);
    if (setup_.one_lock) guard.lock();
    tree_.insert({box.min, box.max}, id);
  }

  void finish() override {
    if (tree_.durability() == pmtree::Durability::deferred) tree_.sync();
    if (!setup_.reopens) return;
    tree_.close();
    tree_ = Tree::open(dir_, setup_.options);
  }

  void query(const Rectangle& window, Hits& hits) override {
    tree_.intersecting({window.min, window.max}, [&](const Tree::Entry& entry) { hits.add(entry.id); });
  }

 private:
  fs::path dir_;
  Setup setup_;
  Tree tree_;
  std::mutex tree_lock_;
};

/// What synced inserts are measured against: an Index that gets the same bytes. It answers no query.
class IndexSubject final : public Subject {
 public:
  explicit IndexSubject(const fs::path& dir) : index_(Boxes::open(dir, {.durability = pmtree::Durability::sync})) {}
  void insert(const Rectangle& box, std::uint64_t id) override { index_.put(id, box); }
  void query(const Rectangle& /*window*/, Hits& /*hits*/) override {}

 private:
  using Boxes = pmtree::Index<std::uint64_t, Rectangle>;
  Boxes index_;
};

struct Contender {
  std::string name;
  std::function<std::unique_ptr<Subject>(const fs::path& dir, std::span<const Rectangle> loaded)> make;
  bool concurrent = false;
  bool on_disk = false;
  bool mostly_loaded = false;   ///< Only its last inserts are timed, after a bulk load.
  std::size_t query_share = 1;  ///< It answers one window in so many. One that is that slow runs one round.
  bool answers = true;
};

std::vector<Contender> all_contenders() {
  const auto pmtree = [](const Setup& setup) {
    return [=](const fs::path& dir, std::span<const Rectangle> loaded) {
      return std::make_unique<PmtreeSubject>(dir, setup, loaded);
    };
  };
  const pmtree::Options adr = {.durability = pmtree::Durability::adr, .emulate_pmem = true};
  const pmtree::Options deferred = {.durability = pmtree::Durability::deferred};
  return {
      {.name = "adr", .make = pmtree({adr}), .concurrent = true},
      {.name = "adr-one-lock", .make = pmtree({.options = adr, .one_lock = true}), .concurrent = true},
      {.name = "process", .make = pmtree({{.durability = pmtree::Durability::process}}), .on_disk = true},
      {.name = "deferred", .make = pmtree({deferred}), .on_disk = true},
      {.name = "deferred-closed", .make = pmtree({.options = deferred, .reopens = true}), .on_disk = true},
      {"sync", pmtree({{.durability = pmtree::Durability::sync}}), true, true, true},
      {.name = "sync-index",
       .make = [](const fs::path& dir, auto) { return std::make_unique<IndexSubject>(dir); },
       .on_disk = true,
       .mostly_loaded = true,
       .answers = false},
#ifdef WITH_BOOST
      {.name = "boost", .make = [](const fs::path&, auto) { return make_boost(); }},
#endif
#ifdef WITH_SPATIALINDEX
      {.name = "spatialindex",
       .make = [](const fs::path& dir, auto) { return make_spatialindex(dir / "tree"); },
       .on_disk = true,
       .query_share = 20},
#endif
  };
}

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

/// The bytes that this process has caused to be written to devices.
double bytes_written() {
  std::ifstream counts("/proc/self/io");
  double bytes = 0;
  for (std::string name; counts >> name >> bytes && name != "write_bytes:";) {
  }
  return bytes;
}

/// Shares [0, count) among threads that each call `work(begin, end)`, and returns the operations per second.
double rate_of(const Settings& settings, unsigned threads, std::size_t count,
               const std::function<void(std::size_t, std::size_t)>& work) {
  const double start = seconds_on(CLOCK_MONOTONIC);
  std::vector<std::future<double>> workers;
  workers.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread) {
    workers.push_back(std::async(std::launch::async, [&, thread] {
      work(count * thread / threads, count * (thread + 1) / threads);
      return seconds_on(CLOCK_THREAD_CPUTIME_ID);
    }));
  }
  double busiest = 0;
  for (auto& worker : workers) busiest = std::max(busiest, worker.get());
  return static_cast<double>(count) / (settings.cpu_time ? busiest : seconds_on(CLOCK_MONOTONIC) - start);
}

/// One kind of data, and the rates that each contender has reached on it.
class Race {
 public:
  Race(const Settings& settings, const std::string& kind)
      : settings_(settings), kind_(kind), data_(settings.boxes, kind == "clustered") {
    for (const unsigned hits : kWindowHits) {
      windows_.push_back(data_.windows(std::max<std::size_t>(settings.query_hits / (hits + 40), 20), hits));
    }
    answers_.resize(windows_.size());
  }

  void run(const Contender& contender, unsigned threads) {
    const ScratchDir dir(contender.on_disk ? settings_.disk_dir : settings_.memory_dir);
    const std::span boxes = data_.boxes();
    const std::size_t inserts =
        contender.mostly_loaded ? std::min(settings_.synced_inserts, boxes.size()) : boxes.size();
    const std::size_t loaded = boxes.size() - inserts;
    const std::unique_ptr<Subject> subject = contender.make(dir.path(), boxes.first(loaded));
    auto& rates = rates_[{contender.name, threads}];
    const double written_before = bytes_written();
    const double rate = rate_of(settings_, threads, inserts, [&](std::size_t begin, std::size_t end) {
      for (std::size_t id = loaded + begin; id < loaded + end; ++id) subject->insert(boxes[id], id);
    });
    const double finishing = 1 / rate_of(settings_, 1, 1, [&](std::size_t, std::size_t) { subject->finish(); });
    rates[0].push_back(1 / (1 / rate + finishing / static_cast<double>(inserts)));
    written_[{contender.name, threads}] = (bytes_written() - written_before) / static_cast<double>(inserts);
    for (std::size_t size = 0; contender.answers && size < windows_.size(); ++size) {
      std::vector<Hits> answers(windows_[size].size() / contender.query_share);
      rates[1 + size].push_back(rate_of(settings_, threads, answers.size(), [&](std::size_t begin, std::size_t end) {
        for (std::size_t at = begin; at < end; ++at) subject->query(windows_[size][at], answers[at]);
      }));
      compare(contender.name, answers_[size], std::move(answers));
    }
  }

  void print() {
    fmt::print("\n{} boxes, {}: thousands of operations a second, median (least-most)\n", settings_.boxes, kind_);
    fmt::print("{:<16}{:>8}{:>14}{:>26}", "", "threads", "bytes written", "insert");
    for (const std::vector<Hits>& answers : answers_) {
      std::uint64_t total = 0;
      for (const Hits& hits : answers) total += hits.count;
      fmt::print("{:>26}", fmt::format("window of {}", total / std::max<std::size_t>(answers.size(), 1)));
    }
    for (auto& [row, columns] : rates_) {
      fmt::print("\n{:<16}{:>8}{:>14.0f}", row.first, row.second, written_[row]);
      for (std::vector<double>& rates : columns) {
        if (rates.empty()) continue;
        std::sort(rates.begin(), rates.end());
        fmt::print("{:>26}", fmt::format("{:.1f} ({:.1f}-{:.1f})", rates[rates.size() / 2] / 1e3, rates.front() / 1e3,
                                         rates.back() / 1e3));
      }
    }
    fmt::print("\n");
  }

 private:
  static void compare(const std::string& name, std::vector<Hits>& known, std::vector<Hits> answers) {
    const auto [theirs, ours] = std::mismatch(known.begin(), known.end(), answers.begin(), answers.end());
    if (theirs != known.end() && ours != answers.end())
      throw std::runtime_error(name + " disagrees with an earlier run");
    if (answers.size() > known.size()) known = std::move(answers);
  }

  const Settings& settings_;
  std::string kind_;
  Data data_;
  std::vector<std::vector<Rectangle>> windows_;
  std::vector<std::vector<Hits>> answers_;
  std::map<std::pair<std::string, unsigned>, std::array<std::vector<double>, 1 + kWindowHits.size()>> rates_;
  std::map<std::pair<std::string, unsigned>, double> written_;  // For each insert, in the last round.
};

void run_races(const Settings& settings, const std::vector<Contender>& contenders) {
  for (const std::string& kind : settings.data) {
    Race race(settings, kind);
    // Rounds are outermost, so that a slow spell of the machine falls on every contender.
    for (unsigned round = 0; round < settings.rounds; ++round) {
      for (const Contender& contender : contenders) {
        if (std::ranges::count(settings.subjects, contender.name) == 0 || (contender.query_share != 1 && round != 0))
          continue;
        for (const unsigned threads : contender.concurrent ? settings.threads : std::vector{1U}) {
          race.run(contender, threads);
        }
      }
    }
    race.print();
  }
}

/// Rays straight up from random points, and windows that each meet about one.
void time_rays(const Settings& settings) {
  const Data data(settings.boxes, false);
  const double width = 1 / static_cast<double>(settings.boxes);
  for (const double top : {HUGE_VAL, std::numeric_limits<double>::max(), 2.0}) {
    const ScratchDir dir(settings.memory_dir);
    Tree tree = Tree::open(dir.path(), {.durability = pmtree::Durability::adr, .emulate_pmem = true});
    const auto time = [&](const auto& operation) {
      return 1e6 / rate_of(settings, 1, settings.boxes, [&](std::size_t begin, std::size_t end) {
               for (std::size_t id = begin; id < end; ++id) operation(data.boxes()[id].min, id);
             });
    };
    const double insert = time([&](Tree::Point foot, std::uint64_t id) { tree.insert({foot, {foot[0], top}}, id); });
    const double query = time([&](Tree::Point foot, std::uint64_t /*id*/) {
      tree.intersecting({{foot[0], 1.5}, {foot[0] + width / 100, 1.5}}, [](const Tree::Entry&) {});
    });
    fmt::print("Rays up to {}: {:.2f} us an insert, {:.2f} us a query\n", top, insert, query);
  }
}

int run(int argc, char** argv) {
  const std::vector<Contender> contenders = all_contenders();
  Settings settings;
  for (const Contender& contender : contenders) settings.subjects.push_back(contender.name);
  CLI::App app("Compares pmtree's R-tree with others, on inserts and window queries.");
  app.option_defaults()->always_capture_default()->delimiter(',');
  app.add_option("--boxes", settings.boxes, "Boxes to insert")->check(CLI::Range(1, 1'000'000'000));
  app.add_option("--query-hits", settings.query_hits, "Roughly, the results to fetch for each size of window")
      ->check(CLI::Range(1, 1'000'000'000));
  app.add_option("--synced-inserts", settings.synced_inserts, "Inserts to time in sync, after loading the rest")
      ->check(CLI::Range(1, 1'000'000'000));
  app.add_option("--rounds", settings.rounds, "Runs of each subject but libspatialindex")->check(CLI::Range(1, 1000));
  app.add_option("--threads", settings.threads, "Thread counts")->check(CLI::Range(1, 1024));
  app.add_option("--data", settings.data, "Kinds of data")->check(CLI::IsMember(std::vector(settings.data)));
  app.add_option("--subjects", settings.subjects, "Trees to run")->check(CLI::IsMember(std::vector(settings.subjects)));
  app.add_option("--memory-dir", settings.memory_dir, "A folder on persistent memory or tmpfs")->delimiter('\0');
  app.add_option("--disk-dir", settings.disk_dir, "A folder on a disk")->delimiter('\0');
  app.add_flag("--cpu-time", settings.cpu_time, "Time by the busiest thread's CPU clock, for a loaded machine");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  run_races(settings, contenders);
  if (std::ranges::count(settings.subjects, "adr") != 0) time_rays(settings);
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pmtree-rtree-bench: %s\n", error.what());
    return 2;
  }
}
