// Crashes the write buffer in every scenario, layout and mode. PMTREE_CRASH_SEED changes the seed.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <iostream>
#include <thread>

#include "crash/subject.hpp"
#include "pmtree/detail/buffer/log_format.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/error.hpp"
#include "support/errors.hpp"
#include "support/journal.hpp"

namespace pmtree::testing {
namespace {

constexpr double kPointShare = PMTREE_ASAN ? 0.05 : 0.5;
constexpr std::chrono::milliseconds kHeadStart(10);
constexpr std::array kModes = {Durability::sync, Durability::deferred, Durability::adr, Durability::eadr,
                               Durability::process};

struct Plan {
  Layout layout = Layout::words;
  Durability mode = Durability::adr;
  CrashPlan crashes = {};
  std::uint64_t buffer_bytes = 64 << 10;
  std::size_t group_writes = detail::Environment().drain_group_writes;
  std::uint64_t stream_bytes = detail::Environment().stream_bytes;
  bool changes_mode = false;  ///< Images are reopened in any mode, with the buffer or without.
};

/// Stands before the simulator, to hold a writer up before one sync, or to make the store full.
class Interposer final : public detail::Probe {
 public:
  using Hook = std::function<void()>;

  explicit Interposer(Simulator& simulator) : next_(simulator) {}

  void before_sync(Hook hook) { before_sync_ = std::move(hook); }
  void set_full(bool full) { full_ = full; }

  bool allocating(std::size_t /*bytes*/) override { return !full_; }

  void syncing(std::span<const std::byte> bytes) override {
    if (before_sync_) std::exchange(before_sync_, {})();
    next_.syncing(bytes);
  }
  void synced(std::span<const std::byte> bytes) override { next_.synced(bytes); }
  void dropping_cache(const std::filesystem::path& file) override { next_.dropping_cache(file); }
  void mapped(const std::filesystem::path& file, std::span<std::byte> bytes) override { next_.mapped(file, bytes); }
  void unmapping(std::span<std::byte> bytes) override { next_.unmapping(bytes); }
  void stored(const void* word) override { next_.stored(word); }
  bool flushing(detail::Site site, std::span<const std::byte> bytes) override { return next_.flushing(site, bytes); }
  bool fencing(detail::Site site) override { return next_.fencing(site); }
  int file_operation(detail::FileOp operation, const std::filesystem::path& file) override {
    return next_.file_operation(operation, file);
  }

 private:
  Simulator& next_;
  Hook before_sync_;
  bool full_ = false;
};

/// A buffered index under the simulator, whose writes go through a journal.
class Workload {
 public:
  explicit Workload(const Plan& plan)
      : plan_(plan),
        random_(plan.crashes.seed),
        simulator_(empty_store(plan.layout), plan.crashes, [this](Image& image) { verify(image, journal_); }) {
    sampled(0, [&] { boot(); });
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] Simulator& simulator() { return simulator_; }
  [[nodiscard]] Interposer& interposer() { return interposer_; }
  [[nodiscard]] Subject& index() { return *index_; }
  [[nodiscard]] Journal& journal() { return journal_; }
  [[nodiscard]] Random& random() { return random_; }
  [[nodiscard]] std::uint64_t drained() {
    return index_->storage().at<detail::LogRoot>(detail::kLogRoot).drained.load();
  }

  [[nodiscard]] bool points_to_values() const {
    return plan_.layout == Layout::packed && (plan_.mode == Durability::sync || plan_.mode == Durability::deferred);
  }

  /// A put of a value that no other has. Strings get `extra` bytes more.
  [[nodiscard]] Change put_of(std::uint64_t number, std::size_t extra = 0) {
    const std::uint64_t serial = ++values_;
    const std::size_t tail = plan_.layout == Layout::packed ? serial * 7 % 40 + extra : 0;
    return {big_endian(number), big_endian(serial).append(tail, static_cast<char>(serial))};
  }
  [[nodiscard]] std::vector<Change> puts_of(std::uint64_t first, std::size_t count, std::uint64_t step = 1) {
    std::vector<Change> changes;
    changes.reserve(count);
    for (std::size_t at = 0; at < count; ++at) changes.push_back(put_of(first + at * step));
    return changes;
  }

  void perform(const std::vector<Change>& changes, unsigned writer, const std::function<void()>& operation) {
    simulator_.exclusively([&] { journal_.begin(changes, writer); });
    operation();
    finish(writer);
  }
  void apply(const std::vector<Change>& batch, unsigned writer = 0) {
    perform(batch, writer, [&] { index_->apply(batch); });
  }
  void put(std::uint64_t number, std::size_t extra = 0, unsigned writer = 0) {
    const Change change = put_of(number, extra);
    perform({change}, writer, [&] { index_->put(change.key, *change.value); });
  }
  void erase(std::uint64_t number, unsigned writer = 0) {
    perform({{big_endian(number), {}}}, writer, [&] { index_->erase(big_endian(number)); });
  }
  /// A crash may keep any ascending part of it.
  void erase_range(std::uint64_t from, std::uint64_t to) {
    for (std::uint64_t number = from; number < to; ++number) journal_.begin({{big_endian(number), {}}}, 0);
    index_->erase_range(big_endian(from), big_endian(to));
    finish(0);
  }

  void sync() {
    Journal::Counts covered = {};
    simulator_.exclusively([&] { covered = journal_.returned(); });
    index_->sync();
    simulator_.exclusively([&] { journal_.promise(covered); });
    simulator_.crash_point();
  }
  void step() {
    index_->drain_step();
    simulator_.crash_point();
  }
  void sweep() {
    const std::uint64_t before = drained();
    for (unsigned steps = 0; drained() == before; ++steps) {
      require(steps < 1000, "the log holds nothing to drain");
      step();
    }
  }
  void reopen() {
    const bool will_fail = simulator_.will_fail();
    index_->close();
    failed_in_close_ |= will_fail && !simulator_.will_fail();
    simulator_.exclusively([&] { journal_.promise(journal_.returned()); });
    simulator_.crash_point();
    boot();
  }

  /// Fails the write or sync that follows `operations` others, which `steps` must reach. The process may die with the
  /// store still open, or after it has closed it; otherwise it opens the store again and goes on.
  void with_failure(unsigned operations, const std::function<void()>& steps) {
    simulator_.fail_after(operations);
    std::optional<Error> error;
    sampled(0, [&] { error = error_of(steps); });
    // A close that has made every write durable may keep quiet about what fails after that.
    require(error ? error->code() == Errc::io : std::exchange(failed_in_close_, false), "the failure was not reported");
    journal_.lose_power();  // Only what was synced is still promised.
    simulator_.crash_point();
    sampled(0, [&] { index_.reset(); });
    simulator_.crash_point();
    sampled(0, [&] { boot(); });
    const Contents found = index_->contents();
    require(journal_.allows(found), "a failed sync has left no permitted prefix of the writes");
    journal_ = Journal(found);
  }

  void sampled(double share, const std::function<void()>& steps) {
    simulator_.plan().point_share = share * plan_.crashes.point_share;
    steps();
    simulator_.plan().point_share = plan_.crashes.point_share;
  }
  void fill_tree(std::size_t count, std::uint64_t step) {
    sampled(0, [&] {
      apply(puts_of(0, count, step));
      require_sound(index_->check());
    });
  }

 private:
  void boot() {
    Machine machine = simulator_.boot(plan_.mode);
    machine.environment.probe = &interposer_;
    index_ = open(machine, true);
  }

  void finish(unsigned writer) {
    simulator_.exclusively([&] {
      journal_.end(writer);
      if (plan_.mode != Durability::deferred) journal_.promise(journal_.returned());
    });
    simulator_.crash_point();
  }

  [[nodiscard]] std::unique_ptr<Subject> open(Machine machine, bool buffered) const {
    machine.options.write_buffer = buffered || machine.options.durability == Durability::deferred;
    machine.options.write_buffer_bytes = plan_.buffer_bytes;
    machine.environment.buffer_range_entries = 24;
    machine.environment.drain_leaves = 3;
    machine.environment.drain_group_writes = plan_.group_writes;
    machine.environment.drain_piece_bytes = 1;
    machine.environment.stream_bytes = plan_.stream_bytes;
    machine.environment.expects_rivals = plan_.layout != Layout::words;  // So that both ways to the log are taken.
    return Subject::open(plan_.layout, machine);
  }

  void verify(Image& image, Journal journal) const {
    Random& random = image.random();
    if (!image.killed()) journal.lose_power();
    Durability mode = image.mode();
    if (plan_.changes_mode) mode = kModes.at(random() % kModes.size());
    const Machine machine = image.boot([&](Image& next) { verify(next, journal); }, mode);
    std::unique_ptr<Subject> index;
    std::optional<Contents> before_recovery;
    try {
      if (random() % 8 == 0) before_recovery = Subject::open(plan_.layout, for_reading(machine))->contents();
      index = open(machine, !plan_.changes_mode || random() % 2 == 0);
    } catch (const Error& error) {
      if (image.may_be_refused() && std::string_view(error.what()).find("reboot") != std::string_view::npos) return;
      throw;
    }
    const Contents found = index->contents();
    require(journal.allows(found), "the contents are not what any permitted prefix of the writes leaves");
    // After a kill the cache may show a sync that has failed, which recovery drops.
    require(!before_recovery || image.killed() || found == before_recovery,
            "a read-only open does not read as recovery does");
    require(index->size() == found.size(), "size() is wrong");
    journal = Journal(found);  // What has been recovered may not be lost again.
    image.crash_point();
    if (image.simulator() != nullptr || random() % 8 == 0) write_on(image, *index, journal, mode);
    require_sound(index->check());
  }

  static void write_on(Image& image, Subject& index, Journal& journal, Durability mode) {
    for (int writes = 0; writes < 2; ++writes) {
      const Change change = {big_endian(image.random()() % 64), big_endian(image.random()())};
      journal.begin({change}, 0);
      index.put(change.key, *change.value);
      journal.end(0);
      if (mode != Durability::deferred) journal.promise(journal.returned());
      image.crash_point();
    }
    require(index.contents() == journal.latest(), "the contents are wrong after more writes");
  }

  Plan plan_;
  Random random_;
  std::atomic<std::uint64_t> values_ = 0;
  bool failed_in_close_ = false;
  Journal journal_;
  Simulator simulator_;
  Interposer interposer_{simulator_};
  std::unique_ptr<Subject> index_;
};

void log_creation_and_discard(Workload& run) {
  for (std::uint64_t round = 0; round < 2; ++round) {
    run.put(1);
    run.put(2 + round);
    run.reopen();
  }
}

void single_writes(Workload& run) {
  run.fill_tree(4, 2);
  Subject& index = run.index();
  for (int writes = 0; writes < 40; ++writes) {
    const std::uint64_t number = run.random()() % 8;
    const Change change = run.put_of(number);
    const std::optional<std::string> old = index.get(change.key);
    if (!old) {
      run.perform({change}, 0, [&] { require(index.insert(change.key, *change.value), "insert() refused"); });
    } else if (writes % 4 == 0) {
      run.perform({change}, 0, [&] { require(index.update(change.key, *change.value), "update() refused"); });
    } else if (writes % 4 == 1) {
      run.perform({change}, 0,
                  [&] { require(index.compare_exchange(change.key, *old, *change.value), "no exchange"); });
    } else if (writes % 4 == 2) {
      run.erase(number);
    } else {
      run.put(number);
    }
    if (writes % 13 == 12) run.sync();
  }
}

/// A segment takes about 20 records.
void batches(Workload& run) {
  run.fill_tree(40, 3);
  for (const std::size_t count : {2U, 30U, 5U, 90U, 12U, 45U}) {
    std::vector<Change> batch = run.puts_of(run.random()() % 40, count);
    for (Change& change : batch) {
      if (run.random()() % 4 == 0) change.value.reset();
    }
    run.apply(batch);
    if (count == 5) run.sync();
  }
  require(run.index().stats().buffer_bytes != 0, "the batches were not buffered");
}

/// Each goes to the tree, over writes to the same keys that the log must not bring back.
void bypasses(Workload& run) {
  const auto between_buffered_writes = [&](const std::function<void()>& bypass) {
    run.apply(run.puts_of(3, 4));
    run.put(5);
    run.sampled(0.5, bypass);
    require(run.index().stats().buffer_bytes == 0, "the write was buffered");
    run.put(6);
  };
  if (run.plan().layout == Layout::packed && !run.points_to_values()) between_buffered_writes([&] { run.put(5, 400); });
  between_buffered_writes([&] { run.apply(run.puts_of(0, 450)); });
}

/// The log only points to these values. Some are superseded before a drain and some after, and their blocks are reused.
void large_values(Workload& run) {
  if (!run.points_to_values()) return;
  run.fill_tree(400, 1);
  for (int round = 0; round < 2; ++round) {
    run.put(1, 3000);
    run.put(1, 3000);
    run.put(2);
    run.apply({run.put_of(3, 3000), run.put_of(4), run.put_of(200, 700), run.put_of(399, 3000)});
    require(run.index().stats().buffer_bytes != 0, "the values were not buffered");
    run.step();
    run.put(3, 3000);
    run.erase(200);
    run.sync();
    run.sampled(0.3, [&] { run.apply({run.put_of(5, 140'000), run.put_of(6, 8192)}); });
    run.sampled(0.3, [&] { run.sweep(); });
  }
}

/// Nothing else in the first pool is synced before the log points into the second, so only the pool's commit saves it.
void large_value_in_a_new_pool(Workload& run) {
  if (!run.points_to_values()) return;
  run.put(1);
  run.sync();
  run.index().exhaust_pools();
  run.put(2, 3000);
  require(run.index().stats().pools == 2, "the store has not grown");
  require(run.index().stats().buffer_bytes != 0, "the value was not buffered");
  run.sync();
  run.put(3);
}

void large_value_in_a_pool_added_ahead(Workload& run) {
  if (!run.points_to_values()) return;
  run.put(1);
  run.sync();
  run.index().exhaust_pools();
  run.index().storage().heap().add_pool_ahead(0, {});
  require(run.index().stats().pools == 2, "the store has not grown");
  run.put(2, 3000);
  run.sync();
  run.put(3);
}

/// The drain stops with some values linked and some not. Each kind is erased, before a reopen and after.
void large_values_in_a_full_store(Workload& run) {
  if (!run.points_to_values()) return;
  run.fill_tree(600, 4);
  run.sampled(0.1, [&] {
    std::vector<Change> batch = run.puts_of(2001, 40, 2);
    for (const std::uint64_t number : {1U, 2U, 3U, 2300U, 2301U, 2302U}) batch.push_back(run.put_of(number, 1000));
    run.apply(batch);
    run.apply({run.put_of(300), run.put_of(600), run.put_of(900), run.put_of(1200)});
    run.step();
  });
  run.interposer().set_full(true);
  require(error_of([&] { run.sweep(); }).has_value(), "the drain has found room");
  for (const std::uint64_t number : {1U, 2300U}) run.erase(number);
  run.sampled(0.3, [&] { run.reopen(); });
  for (const std::uint64_t number : {2U, 2301U}) run.erase(number);
  run.interposer().set_full(false);
  run.sampled(0.3, [&] { run.put(5, 1000); });
  require(run.index().contents() == run.journal().latest(), "the contents are wrong once there is room");
}

/// It takes several batches, and passes over keys in the tree and in the buffer.
void range_erases(Workload& run) {
  run.fill_tree(500, 2);
  run.apply(run.puts_of(3, 20, 30));
  run.erase_range(4, 900);
  require(run.index().stats().buffer_bytes != 0, "the erases were not buffered");
  run.put(5);
  run.sampled(0.3, [&] { run.sweep(); });
}

void drains(Workload& run) {
  run.fill_tree(110, 4);
  const Stats before = run.index().stats();
  run.sampled(0.2, [&] {
    for (const std::uint64_t first : {1U, 202U}) run.apply(run.puts_of(first, 40, 2));
    for (std::uint64_t number = 0; number < 440; number += 88) run.put(number, 300);
  });
  run.sampled(0.6, [&] { run.sweep(); });
  require(run.index().stats().splits > before.splits, "no node has split");

  std::vector<Change> erases;
  for (std::uint64_t number = 0; number < 300; ++number) {
    if (number % 16 != 0) erases.push_back({big_endian(number), {}});
  }
  run.apply(erases);
  run.put(176, 500);
  run.sampled(0.4, [&] { run.sweep(); });
  require(run.index().stats().merges > before.merges, "no nodes have merged");
}

/// A run's first drain ends the seals of the regions that it is going to change.
void first_drains(Workload& run) {
  run.fill_tree(300, 4);
  for (std::uint64_t round = 0; round < 2; ++round) {
    run.sampled(0, [&] {
      run.reopen(), run.reopen();  // After a run without writes the media too says clean.
      run.apply(run.puts_of(1 + round, 3, 500));
    });
    run.sweep();
  }
}

/// The first put stays in its thread's segment while the other thread's are drained, freed and overwritten.
void recycling(Workload& run) {
  run.put(7);
  std::async(std::launch::async, [&] {
    run.put(7, 0, 1);
    run.sampled(0.02, [&] {
      for (int round = 0; round < 130; ++round) run.apply(run.puts_of(10 + run.random()() % 30, 25), 1);
    });
    require(run.drained() > (64 << 10) / 40, "the log has not come round");
    run.sweep();
    run.erase(7, 1);
  }).get();
  run.put(8);
  run.sweep();
  run.put(9);
}

/// The key is written again in the middle of each drain, so the log is freed while the tree has an older value.
void hot_key(Workload& run) {
  run.fill_tree(400, 1);
  for (std::uint64_t round = 0; round < 3; ++round) {
    run.apply(run.puts_of(1, 8, 50));
    run.sampled(0.3, [&] { run.step(); });
    run.put(351);
    run.sampled(0.3, [&] { run.sweep(); });
    require(run.index().stats().buffer_bytes != 0, "the later write was drained too");
  }
}

/// The tree has no room for the log's puts. Keys are erased from the tree, from the log and from both: by new records
/// while the log is this run's, and after a reopen by revoking old ones.
void full_store(Workload& run) {
  run.fill_tree(116, 4);
  run.interposer().set_full(true);
  run.sampled(0.3, [&] {
    run.apply(run.puts_of(201, 30, 2));
    run.apply(run.puts_of(400, 8, 4));
  });
  const std::optional<Error> error = error_of([&] { run.sweep(); });
  require(error && error->code() == Errc::no_space, "the drain has found room");
  run.erase(203);
  run.erase(0);
  run.reopen();
  require(run.index().stats().buffer_bytes != 0, "the log was not kept");
  for (const std::uint64_t number : {205U, 4U, 404U}) run.erase(number);
  run.erase_range(406, 420);
  run.sampled(0.3, [&] { run.reopen(); });
  run.interposer().set_full(false);
  run.sampled(0.3, [&] { run.put(205); });
  require(run.index().contents() == run.journal().latest(), "the contents are wrong once there is room");
}

void churn(Workload& run, unsigned writer, Random random) {
  for (int operations = 0; operations < 16; ++operations) {
    const std::uint64_t number = random() % 60 * 2 + writer;
    switch (random() % 8) {
      case 0:
        run.sync();
        break;
      case 1:
        run.step();
        break;
      case 2:
        run.erase(number, writer);
        break;
      case 3:
      case 4:
        run.apply(run.puts_of(number, 2 + random() % 30, 2), writer);
        break;
      default:
        run.put(number, 0, writer);
    }
  }
}

void two_writers(Workload& run) {
  run.fill_tree(40, 3);
  auto second = std::async(std::launch::async, churn, std::ref(run), 1, Random(run.random()()));
  churn(run, 0, Random(run.random()()));
  second.get();
}

/// Whatever a get, a scan or a refused insert has revealed must survive, though its writer has yet to return.
void watched_writes(Workload& run) {
  if (run.plan().mode != Durability::sync) return;  // In the cache modes a write is durable before it is buffered.
  run.put(0);
  for (std::uint64_t number = 1; number <= 18; ++number) {
    const auto read = [&] {
      const std::string key = big_endian(number);
      if (number % 3 == 0 && !run.index().get(key)) return;
      if (number % 3 == 1 && !run.index().contents().contains(key)) return;
      if (number % 3 == 2) require(!run.index().insert(key, key), "insert() has missed the write");
      run.simulator().exclusively([&] { run.journal().promise({1 + number, 0}); });
      run.simulator().crash_point();
    };
    std::future<void> reader;
    run.interposer().before_sync([&] {
      reader = std::async(std::launch::async, read);
      reader.wait_for(kHeadStart);
    });
    run.put(number);
    reader.get();
  }
}

/// A bulk load's new nodes have no lock to hide behind. Whatever a reader sees of them, before any sync, must survive.
void watched_bulk_load(Workload& run) {
  if (run.plan().mode != Durability::sync) return;
  const std::vector<Change> records = run.puts_of(0, 300);
  std::vector<std::future<void>> readers;
  const auto read = [&] {
    if (!run.index().get(records.back().key)) return;
    run.simulator().exclusively([&] { run.journal().promise({1, 0}); });
    run.simulator().crash_point();
  };
  std::function<void()> watch = [&] {
    readers.emplace_back(std::async(std::launch::async, read)).wait_for(kHeadStart);
    run.interposer().before_sync(watch);
  };
  run.interposer().before_sync(watch);
  run.perform(records, 0, [&] { run.index().bulk_load(records); });
  run.interposer().before_sync({});
  for (std::future<void>& reader : readers) reader.get();
}

/// Leaves a log that splits nodes when it is replayed, over a tree that has part of it.
void tour(Workload& run) {
  run.fill_tree(100, 4);
  run.sampled(0.3, [&] {
    run.apply(run.puts_of(1, 70, 5));
    run.sync();
    run.erase(6);
    run.put(11);
    run.step();
    run.put(11);
    run.apply(run.puts_of(300, 3));
    run.reopen();
  });
}

/// Replay goes by key and the log by time, so a tree that got ahead of an unsynced log would hold no prefix.
void descending_writes(Workload& run) {
  if (run.plan().mode != Durability::deferred) return;
  run.fill_tree(400, 1);
  for (std::uint64_t count = 8; count > 0; --count) run.put(50 * count - 1);
}

/// These drains sync no log, until they meet a write that is out of order, or a step cannot take a whole batch.
void ascending_writes(Workload& run) {
  if (run.plan().mode != Durability::deferred) return;
  run.fill_tree(400, 1);
  std::uint64_t next = 400;
  const auto append = [&] {
    for (const std::size_t count : {7U, 1U, 30U, 2U, 1U, 12U})
      run.apply(run.puts_of(std::exchange(next, next + count), count));
  };
  append();
  run.sweep();
  append();
  run.step();
  append();
  run.sync();
  run.sweep();
  run.sweep();
  append();
  run.put(next - 46);  // It was a batch of its own.
  run.sweep();
  run.apply(run.puts_of(0, 8, 60));
  run.sweep();
  append();
  run.reopen();
}

/// Their writer drains them, long before the log is full.
void streamed_writes(Workload& run) {
  if (run.plan().mode != Durability::deferred) return;
  run.fill_tree(400, 1);
  const std::uint64_t before = run.drained();
  for (std::uint64_t next = 400; next < 560; next += 8) run.apply(run.puts_of(next, 8));
  require(run.drained() != before, "nothing was drained");
  run.put(401);
  run.reopen();
}

/// The tree has part of a batch, and only the cache has the log. Whichever mode comes next must not promise
/// durability before it has synced the log.
void half_drained_batch(Workload& run) {
  if (run.plan().mode != Durability::process) return;
  run.fill_tree(400, 1);
  run.sampled(0, [&] {
    run.apply(run.puts_of(0, 8, 50));
    run.index().drain_step();
  });
  require(run.index().stats().buffer_bytes != 0, "the whole batch was drained");
  for (int kills = 0; kills < 8; ++kills) run.simulator().crash_point();
}

/// On files, the step that finishes a close's drain also ends the log. One that only finishes a group must not.
void close_in_groups(Workload& run) {
  if (run.plan().mode != Durability::sync && run.plan().mode != Durability::deferred) return;
  run.fill_tree(100, 2);
  run.sampled(0, [&] {
    run.apply(run.puts_of(101, 50, 2));
    run.apply(run.puts_of(1, 50, 2));
    run.sync();
  });
  run.reopen();
}

/// In the making of the log, in its syncs, in drains and in closing.
void failed_syncs(Workload& run) {
  if (run.plan().mode != Durability::sync && run.plan().mode != Durability::deferred) return;
  run.fill_tree(300, 4);
  for (unsigned operations = 0; operations < 24; ++operations) {
    run.with_failure(operations, [&] {
      for (unsigned round = 0; round <= operations; ++round) {
        run.apply(run.puts_of(run.random()() % 600, 30, 20));
        run.sync();
        run.put(run.random()() % 1200, round % 2 * 1000);
        run.step();
        if (operations % 2 == 0) run.reopen();
      }
    });
  }
}

struct Scenario {
  const char* name;
  void (*steps)(Workload&);
  void (*adjust)(Plan&) = [](Plan&) {};

  friend std::ostream& operator<<(std::ostream& out, const Scenario& scenario) { return out << scenario.name; }
};

constexpr std::array kScenarios = {
    Scenario{"log_creation_and_discard", log_creation_and_discard},
    Scenario{"single_writes", single_writes},
    Scenario{"batches", batches, [](Plan& plan) { plan.crashes.point_share *= 2; }},
    Scenario{"bypasses", bypasses},
    Scenario{"large_values", large_values,
             [](Plan& plan) {
               plan.crashes.point_share *= 2;
               plan.crashes.kill_share = 0.1;
               plan.crashes.recrash_share = 0.1;
             }},
    Scenario{"large_value_in_a_new_pool", large_value_in_a_new_pool, [](Plan& plan) { plan.crashes.point_share *= 2; }},
    Scenario{"large_value_in_a_pool_added_ahead", large_value_in_a_pool_added_ahead,
             [](Plan& plan) { plan.crashes.point_share *= 2; }},
    Scenario{"large_values_in_a_full_store", large_values_in_a_full_store,
             [](Plan& plan) { plan.crashes.point_share *= 2; }},
    Scenario{"range_erases", range_erases},
    Scenario{"drains", drains, [](Plan& plan) { plan.buffer_bytes = 256 << 10; }},
    Scenario{"first_drains", first_drains, [](Plan& plan) { plan.crashes.point_share *= 2; }},
    Scenario{"recycling", recycling},
    Scenario{"hot_key", hot_key},
    Scenario{"full_store", full_store, [](Plan& plan) { plan.crashes.kill_share = 0.1; }},
    Scenario{"two_writers", two_writers},
    Scenario{"watched_writes", watched_writes},
    Scenario{"watched_bulk_load", watched_bulk_load, [](Plan& plan) { plan.crashes.point_share *= 2; }},
    Scenario{"crashes_in_replay", tour, [](Plan& plan) { plan.crashes.recrash_share = 0.2; }},
    Scenario{"kill_then_power_loss", tour,
             [](Plan& plan) {
               plan.crashes.images_a_point = 1;
               plan.crashes.kill_share = 0.15;
             }},
    Scenario{"replay_of_an_unsynced_log", descending_writes,
             [](Plan& plan) {
               plan.crashes.images_a_point = 1;
               plan.crashes.kill_share = 1;
               plan.crashes.later_point_share = 0.5;
             }},
    Scenario{"ascending_writes", ascending_writes,
             [](Plan& plan) {
               plan.group_writes = 10;
               plan.crashes.point_share *= 2;
               plan.crashes.kill_share = 0.1;
               plan.crashes.recrash_share = 0.05;
             }},
    Scenario{"streamed_writes", streamed_writes,
             [](Plan& plan) {
               plan.stream_bytes = 128;
               plan.crashes.kill_share = 0.1;
             }},
    Scenario{"half_drained_batch", half_drained_batch,
             [](Plan& plan) {
               plan.changes_mode = true;
               plan.crashes.point_share *= 2;
               plan.crashes.kill_share = 1;
               plan.crashes.later_point_share = 0.5;
             }},
    Scenario{"close_in_groups", close_in_groups,
             [](Plan& plan) {
               plan.group_writes = 10;
               plan.crashes.point_share *= 2;
             }},
    Scenario{"failed_syncs", failed_syncs,
             [](Plan& plan) {
               plan.crashes.kill_share = 0.5;
               plan.crashes.later_point_share = 0.1;
             }},
    Scenario{"other_modes", tour,
             [](Plan& plan) {
               plan.changes_mode = true;
               plan.crashes.kill_share = 0.1;
             }},
};

/// The first thing that went wrong, if anything did.
std::string play(const Scenario& scenario, Plan plan, std::uint64_t& images) {
  scenario.adjust(plan);
  Workload run(plan);
  std::string failure;
  try {
    scenario.steps(run);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  run.simulator().plan().point_share = 0;
  images += run.simulator().tally().images;
  return run.simulator().failure() + failure;
}

class BufferCrash : public ::testing::TestWithParam<Scenario> {};

TEST_P(BufferCrash, KeepsThePromiseOfEachMode) {
  const char* const chosen = std::getenv("PMTREE_CRASH_SEED");
  std::uint64_t seed = detail::mix(chosen != nullptr ? std::stoull(chosen) : 1);
  std::uint64_t images = 0;
  for (const Layout layout : {Layout::words, Layout::packed}) {
    for (const Durability mode : kModes) {
      const CrashPlan crashes = {.seed = ++seed, .point_share = kPointShare, .images_a_point = 3};
      EXPECT_EQ(play(GetParam(), {layout, mode, crashes}, images), "")
          << to_string(mode) << (layout == Layout::words ? ", words" : ", packed");
    }
  }
  EXPECT_GT(images, 0U);
  std::cout << images << " images\n";
}

INSTANTIATE_TEST_SUITE_P(Scenarios, BufferCrash, ::testing::ValuesIn(kScenarios), ::testing::PrintToStringParamName());

TEST(BufferMutation, TheFlushAndTheFenceOfAnUnseenCommitAreMissed) {
  for (const bool is_fence : {false, true}) {
    std::uint64_t images = 0;
    const Barrier dropped = {detail::Site::unseen_commit, is_fence};
    const Plan plan = {.mode = Durability::sync, .crashes = {.dropped = dropped}};
    EXPECT_TRUE(play({"", watched_bulk_load}, plan, images).starts_with("a power loss")) << is_fence;
  }
}

TEST(BufferMutation, TheFlushAndTheFenceOfALogRecordAreMissed) {
  for (const bool is_fence : {false, true}) {
    std::uint64_t images = 0;
    const Plan plan = {.crashes = {.dropped = Barrier{detail::Site::log_record, is_fence}}};
    const std::string failure = play({"", single_writes}, plan, images);
    EXPECT_NE(failure.find("a power loss"), std::string::npos) << is_fence << failure;
  }
}

}  // namespace
}  // namespace pmtree::testing
