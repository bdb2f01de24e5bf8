// What a snapshot costs: to take, to read, and for the writers beside it. Figures are nanoseconds for one operation.
#include <algorithm>
#include <array>
#include <future>
#include <pmtree/detail/engine/store_engine.hpp>
#include <pmtree/store.hpp>
#include <thread>

#include "scratch_dir.hpp"
#include "signals.hpp"
#include "trial.hpp"

namespace transactions {
namespace {

constexpr unsigned kTurns = 10;
constexpr std::size_t kScanLength = 100;
constexpr std::size_t kBatchSize = 100;
/// Of 1M keys. At 0.4% and 0.7% the integers and the strings have nearly enough changes for a copy, and read slowest.
constexpr std::array<std::pair<const char*, unsigned>, 6> kChanged = {
    {{"0", 0}, {"0.4", 4}, {"0.7", 7}, {"1", 10}, {"10", 100}, {"100", 1000}}};
/// A snapshot that lives for so few never gets a copy.
constexpr std::size_t kPutsBetweenRenewals = 4000;

/// Another thread, which reads without a pause. It takes a new snapshot after so many reads.
struct BusyReader {
  const char* name;
  bool scans;
  std::size_t reads;
};
constexpr std::array<BusyReader, 3> kBusyReaders = {{{"gets", false, 1000}, {"scans", true, 50}, {"single", false, 1}}};

pmtree::detail::Environment environment_for(const Settings& settings) {
  pmtree::detail::Environment environment;
  if (!settings.copies) environment.least_budget_for_copies = UINT64_MAX;
  return environment;
}

/// Integers, or YCSB's keys with values of 100 bytes. A value starts with the number of the pass that wrote it.
template <class T>
class Subject {
 public:
  Subject(const Settings& settings, Report& report, std::string name)
      : settings_(settings), report_(report), name_(std::move(name)), scratch_(settings.dir) {
    for (std::uint64_t number = 0; number < settings.records; ++number) {
      if constexpr (std::is_integral_v<T>) {
        keys_.push_back(pmtree::detail::mix(number + 1));
      } else {
        keys_.push_back("user" + std::to_string(pmtree::detail::mix(number + 1) >> 1));
      }
    }
  }

  void measure() {
    const std::size_t all = keys_.size();
    overwrite(0, all);
    overwrite(0, all);  // The first overwrites are slower than the rest, since the store still grows.
    add("take", all, seconds_of([&] {
          for (std::size_t count = 0; count < all; ++count) static_cast<void>(store_.snapshot());
        }));
    ++pass_;
    const double before = overwrite(0, all);

    double beside = 0;
    {
      const pmtree::Snapshot snapshot = store_.snapshot();
      const char pass = pass_++;
      std::size_t done = 0;
      for (const auto& [percent, thousandths] : kChanged) {
        beside += overwrite(done, all * thousandths / 1000);
        done = all * thousandths / 1000;
        compare_reads(index_.at(snapshot), pass, percent);
      }
      // Not from `stats`, which would make the buffered puts that follow keep count of the entries.
      const std::uint64_t history_bytes = pmtree::detail::engine_of(store_).history()->used_bytes();
      report_.figures[name_ + "/history"] = static_cast<double>(history_bytes) / static_cast<double>(all);
    }
    ++pass_;
    const double between = overwrite(0, all);
    add("put/renewed", all, overwrite_beside_short_snapshots(1));
    add("put/live", 3 * all, before + between + overwrite(0, all));
    add("put/snapshot", all, beside);

    for (const BusyReader& reader : kBusyReaders) {
      ++pass_;
      for (unsigned turn = 0; turn < 2 * kTurns; ++turn) overwrite_beside(reader, turn);
    }

    overwrite(0, all, kBatchSize);  // As above, the store may grow for the first ones.
    const double batches_before = overwrite(0, all, kBatchSize);
    add("batch/renewed", all, overwrite_beside_short_snapshots(kBatchSize));
    add("batch/live", 2 * all, batches_before + overwrite(0, all, kBatchSize));
  }

 private:
  using Index = pmtree::Index<T, T>;

  void add(const std::string& what, std::size_t count, double seconds) {
    report_.figures[name_ + '/' + what] += 1e9 * seconds / static_cast<double>(count);
    bench::throw_if_signalled();
  }

  static char pass_of(const typename Index::value_view& value) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<char>(value);
    } else {
      return value.front();
    }
  }

  /// With single puts, unless `batch_size` is more.
  double overwrite(std::size_t first, std::size_t end, std::size_t batch_size = 1) {
    T value;
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<unsigned char>(pass_);
    } else {
      value.assign(100, pass_);
    }
    if (batch_size == 1) {
      return seconds_of([&] {
        for (std::size_t at = first; at < end; ++at) index_.put(keys_[at], value);
      });
    }
    return seconds_of([&] {
      typename Index::Batch batch;
      for (; first < end; first += batch_size) {
        for (std::size_t at = first; at < std::min(end, first + batch_size); ++at) batch.put(keys_[at], value);
        index_.apply(batch);
        batch.clear();
      }
    });
  }

  double overwrite_beside_short_snapshots(std::size_t batch_size) {
    double seconds = 0;
    for (std::size_t first = 0; first < keys_.size(); first += kPutsBetweenRenewals) {
      const pmtree::Snapshot snapshot = store_.snapshot();
      seconds += overwrite(first, std::min(keys_.size(), first + kPutsBetweenRenewals), batch_size);
    }
    return seconds;
  }

  /// Returns how many reads it made.
  std::size_t keep_reading(const BusyReader& reader, bool at_snapshots, const std::stop_token& stop) {
    Draws draws = draws_;
    const auto read_some = [&](const auto& source) {
      const auto check = [&](const auto& value) { require(pass_of(value) >= pass_ - 1, "a value is wrong"); };
      for (std::size_t count = 0; count < reader.reads; ++count) {
        const T& key = keys_[draws.below(keys_.size())];
        if (reader.scans) {
          source.scan(key, kScanLength, [&](const auto&, const auto& value) { check(value); });
        } else {
          check(source.get(key).value());
        }
      }
    };
    std::size_t reads = 0;
    do {
      at_snapshots ? read_some(index_.at(store_.snapshot())) : read_some(index_);
      reads += reader.reads;
    } while (!stop.stop_requested());
    draws_ = draws;
    return reads;
  }

  /// The reader reads live in even turns. Their first puts are still recorded, and so no turn's first fifth is timed.
  void overwrite_beside(const BusyReader& reader, unsigned turn) {
    const bool at_snapshots = turn % 2 != 0;
    const std::size_t count = keys_.size() / kTurns + 1;
    const std::size_t first = (keys_.size() - count) * turn / (2 * kTurns - 1);
    std::packaged_task task([&](const std::stop_token& stop) {
      std::size_t reads = 0;
      const double seconds = seconds_of([&] { reads = keep_reading(reader, at_snapshots, stop); });
      return std::pair(reads, seconds);
    });
    auto outcome = task.get_future();
    const std::string name = std::string("busy/") + reader.name + (at_snapshots ? "/snapshot" : "/live");
    {
      const std::jthread thread(std::move(task));
      overwrite(first, first + count / 5);
      add(name + "/put", kTurns * (count - count / 5), overwrite(first + count / 5, first + count));
    }
    const auto [reads, seconds] = outcome.get();
    add(name + "/read", kTurns * reads, seconds);
  }

  /// Every value is of a pass from `least` to `most`.
  template <class Source>
  void read(const Source& source, char least, char most, const std::string& side) {
    std::vector<T> keys(keys_.size() / kTurns / 2 + 1);
    const auto draw = [&] { std::ranges::generate(keys, [&] { return keys_[draws_.below(keys_.size())]; }); };
    const auto check = [&](const auto& value) {
      require(pass_of(value) >= least && pass_of(value) <= most, "a value is wrong");
    };
    draw();
    add("get/" + side, kTurns * keys.size(), seconds_of([&] {
          for (const T& key : keys) check(source.get(key).value());
        }));
    keys.resize(keys.size() / 20 + 1);
    draw();
    add("scan/" + side, kTurns * keys.size(), seconds_of([&] {
          for (const T& key : keys)
            source.scan(key, kScanLength, [&](const auto&, const auto& value) { check(value); });
        }));
  }

  void compare_reads(const typename Index::View& view, char pass, const std::string& changed) {
    require(index_.scan({}, SIZE_MAX, [](auto, auto) {}) == keys_.size(), "a key is missing");  // It sorts the nodes.
    for (unsigned turn = 0; turn < kTurns; ++turn) {
      read(index_, pass, pass_, changed + "/live");
      read(view, pass, pass, changed + "/snapshot");
    }
  }

  const Settings& settings_;
  Report& report_;
  std::string name_;
  bench::ScratchDir scratch_;
  pmtree::Store store_ = pmtree::detail::open_store(scratch_.path(), settings_.options(), environment_for(settings_));
  Index index_ = store_.index<T, T>("");
  std::vector<T> keys_;
  Draws draws_{1};
  char pass_ = 0;
};

}  // namespace

void measure_snapshots(const Settings& settings, Report& report) {
  Subject<std::uint64_t>(settings, report, "int").measure();
  Subject<std::string>(settings, report, "string").measure();
}

}  // namespace transactions
