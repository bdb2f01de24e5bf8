#include <dlfcn.h>
#include <malloc.h>

#include <future>
#include <iostream>
#include <map>
#include <pmtree/index.hpp>

#include "json_program.hpp"
#include "measuring.hpp"
#include "scratch_dir.hpp"
#include "signals.hpp"
#include "tally.hpp"

namespace sharing {
namespace {

/// What fewer operations use cannot make a hundred cores queue. Data nodes, which all threads share, fall under it.
constexpr std::uint64_t kOperationsPerUse = 2000;

struct Settings {
  std::filesystem::path dir = std::filesystem::temp_directory_path();
  std::uint64_t records = 1'000'000;
  unsigned threads = 16;
  bool lists = false;
};

using Figures = std::map<std::string, double>;

void list(std::string_view kind, const std::vector<Shared>& all, const Counts& counts, double operations) {
  for (const Shared& shared : all) {
    Dl_info program = {};
    dladdr(shared.code, &program);
    std::cerr << "  " << kind << " 0x" << std::hex
              << static_cast<const char*>(shared.code) - static_cast<const char*>(program.dli_fbase) - 1 << std::dec
              << " uses " << static_cast<double>(shared.uses) / operations << " work "
              << static_cast<double>(shared.work) / static_cast<double>(counts.work) << '\n';
  }
}

struct Divisions final : pmtree::detail::Probe {
  void dividing(bool begins) override { begins ? begin_divisible() : end_divisible(); }
};

class Counter {
 public:
  explicit Counter(const Settings& settings) : settings_(settings) {}

  [[nodiscard]] const Figures& figures() const noexcept { return figures_; }

  /// Calls `operation` with each number of a record from `first` on. It returns whether it has succeeded.
  template <class F>
  void run(std::uint64_t first, const F& operation) const {
    std::vector<std::future<void>> workers(settings_.threads);
    for (unsigned thread = 0; thread < settings_.threads; ++thread) {
      workers[thread] = std::async(std::launch::async, [&, thread] {
        for (std::uint64_t number = first + thread; number < first + settings_.records; number += settings_.threads) {
          bench::require(operation(number), "an operation has failed");
        }
      });
    }
    for (std::future<void>& worker : workers) worker.get();
    bench::throw_if_signalled();
  }

  template <class F>
  void count(const std::string& name, std::uint64_t first, const F& operation) {
    start_counting();
    run(first, operation);
    const Counts counts = stop_counting(settings_.records / kOperationsPerUse);
    const auto operations = static_cast<double>(settings_.records);
    double& writes = figures_[name + "/writes"];
    double& locks = figures_[name + "/locks"];
    double& serial = figures_[name + "/serial"];
    for (const Shared& line : counts.lines) writes += static_cast<double>(line.uses) / operations;
    for (const Shared& mutex : counts.mutexes) {
      locks += static_cast<double>(mutex.uses) / operations;
      serial = std::max(serial, static_cast<double>(mutex.work) / static_cast<double>(counts.work));
    }
    figures_[name + "/hottest"] =
        counts.lines.empty() ? 0 : static_cast<double>(counts.lines.front().uses) / operations;
    if (!settings_.lists) return;
    std::cerr << name << '\n';
    list("line", counts.lines, counts, operations);
    list("mutex", counts.mutexes, counts, operations);
  }

  template <class Key, class Value>
  void count_all(const std::string& name, Key (*key_of)(std::uint64_t), const Value& value, bool buffered = false) {
    const bench::ScratchDir scratch(settings_.dir);
    Divisions divisions;
    pmtree::Options options = {.durability = pmtree::Durability::adr, .emulate_pmem = true};
    options.write_buffer = buffered;
    auto index = pmtree::detail::open_index<Key, Value>(scratch.path(), options, {.probe = &divisions});
    const auto insert = [&](std::uint64_t number) { return index.insert(key_of(number), value); };
    run(0, insert);
    count(name + "/insert", settings_.records, insert);
    count(name + "/update", 0, [&](std::uint64_t number) { return index.update(key_of(number), value); });
    count(name + "/get", 0, [&](std::uint64_t number) { return index.get(key_of(number)) == value; });
    const auto verify = [&](const auto& found) { bench::require(found == value, "a value is wrong"); };
    count(name + "/read", 0, [&](std::uint64_t number) { return index.read(key_of(number), verify); });
    count(name + "/scan", 0, [&](std::uint64_t number) {
      return index.scan(key_of(number), 2, [&](const auto& /*key*/, const auto& found) { verify(found); }) != 0;
    });
  }

 private:
  const Settings& settings_;
  Figures figures_;
};

std::uint64_t word_key(std::uint64_t number) { return pmtree::detail::mix(number + 1); }
std::string string_key(std::uint64_t number) { return "user" + std::to_string(word_key(number) >> 1); }

}  // namespace
}  // namespace sharing

int main(int argc, char** argv) {
  sharing::Settings settings;
  const auto declare = [&](CLI::App& app) {
    app.add_option("--dir", settings.dir, "Where to make temporary stores");
    app.add_option("--records", settings.records)->check(CLI::Range(100, 4'000'000));
    app.add_option("--threads", settings.threads)->check(CLI::Range(2, 256));
    app.add_flag("--list", settings.lists, "Also print each one's first use, as an address for addr2line");
  };
  const auto measure = [&] {
    mallopt(M_ARENA_MAX, 1024);  // As on a large machine, where threads do not share their scratch memory.
    sharing::Counter counter(settings);
    counter.count_all("int", sharing::word_key, std::uint64_t{7});
    counter.count_all("string", sharing::string_key, std::uint64_t{7});
    counter.count_all("1 KB", sharing::string_key, std::string(1000, 'v'));
    counter.count_all("buffered", sharing::word_key, std::uint64_t{7}, true);
    return counter.figures();
  };
  return bench::run_json_program("pmtree-sharing",
                                 "Counts the cache lines and mutexes that threads share, in adr. It prints JSON.", argc,
                                 argv, declare, measure);
}
