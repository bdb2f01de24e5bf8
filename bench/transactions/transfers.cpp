// Transfers between random accounts. The engines take turns, so that the machine's noise falls on all alike.
#include <algorithm>
#include <future>
#include <list>
#include <thread>

#include "bank.hpp"
#include "scratch_dir.hpp"
#include "signals.hpp"

namespace transactions {
namespace {

constexpr unsigned kTurns = 5;

struct Tally {
  std::uint64_t transfers = 0;
  std::uint64_t tries = 0;
  double seconds = 0;
};

struct Racer {
  Racer(const Settings& settings, std::string own_name) : name(std::move(own_name)), scratch(settings.dir) {}

  std::string name;
  bench::ScratchDir scratch;
  std::unique_ptr<Bank> bank;
  std::vector<std::int64_t> balances;  // What they should be.
  std::uint64_t seeds = 0;
};

/// `hot` accounts, spread over all.
std::pair<std::uint64_t, std::uint64_t> draw_pair(Draws& draws, std::uint64_t hot, std::uint64_t records) {
  const std::uint64_t from = draws.below(hot);
  return {from * (records / hot), (from + 1 + draws.below(hot - 1)) % hot * (records / hot)};
}

void take_turn(Racer& racer, const Settings& settings, unsigned threads, std::uint64_t hot, Tally& total) {
  std::atomic<bool> stop = false;
  const auto work = [&](std::uint64_t seed) {
    const std::unique_ptr<Bank::Teller> teller = racer.bank->teller();
    Tally own;
    for (Draws draws(seed); own.transfers == 0 || !stop.load(std::memory_order_relaxed); ++own.transfers) {
      const auto [from, to] = draw_pair(draws, hot, settings.records);
      own.tries += teller->transfer(from, to);
    }
    return own;
  };
  std::vector<std::future<Tally>> workers(threads);
  total.seconds += seconds_of([&] {
    for (unsigned at = 0; at < threads; ++at) workers[at] = std::async(std::launch::async, work, racer.seeds + at);
    std::this_thread::sleep_for(std::chrono::duration<double>(settings.seconds / kTurns));
    stop = true;
    for (const std::future<Tally>& worker : workers) worker.wait();
  });
  for (std::future<Tally>& worker : workers) {
    const Tally own = worker.get();
    total.transfers += own.transfers;
    total.tries += own.tries;
    Draws again(racer.seeds++);
    for (std::uint64_t count = 0; count < own.transfers; ++count) {
      const auto [from, to] = draw_pair(again, hot, settings.records);
      --racer.balances[from];
      ++racer.balances[to];
    }
  }
  bench::throw_if_signalled();
}

}  // namespace

void race_transfers(const Settings& settings, Report& report) {
  std::list<Racer> racers;
  const auto enter = [&](const char* name, const auto& open) {
    Racer& racer = racers.emplace_back(settings, name);
    racer.bank = open(racer.scratch.path(), settings);
    racer.balances.resize(settings.records);
  };
  enter("pmtree", open_pmtree);
#ifdef BENCH_WITH_LMDB
  enter("lmdb", open_lmdb);
#endif
#ifdef BENCH_WITH_ROCKSDB
  enter("rocksdb", [&](const auto& dir, const auto& own) { return open_rocksdb(dir, own, report); });
#endif

  std::vector<std::pair<std::string, std::uint64_t>> spreads = {{"all", settings.records}};
  for (const std::uint64_t hot : settings.hot)
    spreads.emplace_back(std::to_string(hot), std::min(hot, settings.records));
  for (const unsigned threads : settings.threads) {
    for (const auto& [spread, hot] : spreads) {
      std::map<std::string, Tally> tallies;
      for (unsigned turn = 0; turn < kTurns; ++turn) {
        for (Racer& racer : racers) take_turn(racer, settings, threads, hot, tallies[racer.name]);
      }
      for (const auto& [engine, tally] : tallies) {
        const std::string name = std::to_string(threads).append("/").append(spread).append("/").append(engine);
        report.figures[name] = static_cast<double>(tally.transfers) / tally.seconds;
        report.figures[name + "/tries"] = static_cast<double>(tally.tries) / static_cast<double>(tally.transfers);
      }
    }
  }
  for (const Racer& racer : racers) {
    for (std::uint64_t account = 0; account < settings.records; ++account) {
      require(racer.bank->balance(account) == racer.balances[account], "a balance is wrong");
    }
  }
}

}  // namespace transactions
