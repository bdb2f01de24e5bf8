// Histories of transactions, snapshots and plain calls, from threads that are stalled inside the protocols.
#include "concurrency/race.hpp"
#include "transaction/checker.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

constexpr unsigned kHalf = kCells / 2;

/// One thread's calls. The first half of the cells are keys of one index, and the rest of the other.
class Client {
 public:
  Client(Store& store, Words& words, Strings& strings, std::atomic<std::uint64_t>& clock)
      : store_(store), words_(words), strings_(strings), clock_(clock) {}

  void start() { operation_ = {clock_++, 0, {}}; }
  void end() {
    operation_.end = clock_++;
    history.push_back(operation_);
  }

  template <class W, class S>
  std::uint64_t get(const W& words, const S& strings, unsigned cell) {
    const std::uint64_t value =
        cell < kHalf ? words.get(cell).value_or(0) : std::stoull(strings.get(key_of(cell)).value_or("0"));
    note(Access::read, cell, value);
    return value;
  }
  template <class W, class S>
  void put(W&& words, S&& strings, unsigned cell) {
    const std::uint64_t value = ++clock_ * 10'001;
    cell < kHalf ? words.put(cell, value) : strings.put(key_of(cell), text_of(value));
    note(Access::write, cell, value);
  }
  /// Of the cells from `first` to the end of its index. Returns how many are present.
  unsigned scan(const Words::View& words, const Strings::View& strings, unsigned first) {
    Cells found = {};
    if (first < kHalf) {
      for (const auto& [key, value] : words.range(first, kHalf).reversed()) found.at(key) = value;
    } else {
      for (const auto& [key, value] : strings.range(key_of(first), key_of(kCells))) {
        found.at(std::stoul(std::string(key))) = std::stoull(std::string(value));
      }
    }
    for (unsigned cell = first; cell < end_of(first); ++cell) note(Access::read, cell, found[cell]);
    return kCells - static_cast<unsigned>(std::ranges::count(found, 0));
  }

  void act(Dice& dice) {
    const auto cell = [&] { return static_cast<unsigned>(dice.below(kCells)); };
    start();
    switch (const unsigned one = cell(); dice.below(12)) {
      case 0:
        get(words_, strings_, one);
        break;
      case 1:
        put(words_, strings_, one);
        break;
      case 2:
        note(Access::is_present, one, one < kHalf ? words_.erase(one) : strings_.erase(key_of(one)));
        note(Access::write, one, 0);
        break;
      case 3: {
        const std::uint64_t old = words_.fetch_add(one % kHalf, 1);
        note(Access::read, one % kHalf, old);
        note(Access::write, one % kHalf, old + 1);
        break;
      }
      case 4:
      case 5: {
        const Snapshot snapshot = store_.snapshot();
        const std::uint64_t taken = clock_++;
        for (const unsigned first : {0U, kHalf, one}) {
          get(words_.at(snapshot), strings_.at(snapshot), cell());
          if (dice.one_in(3)) std::this_thread::yield();
          scan(words_.at(snapshot), strings_.at(snapshot), first);
        }
        end();
        history.back().end = taken;
        return;
      }
      case 6:
        add_ballast(dice);
        return;
      default:
        store_.transact([&](Transaction& txn) {
          ++tries;
          operation_.accesses.clear();
          for (Number steps = 1 + dice.below(5); steps != 0; --steps) step_in(txn, dice, cell());
        });
        ++commits;
    }
    end();
  }

  std::vector<Operation> history;
  unsigned tries = 0;
  unsigned commits = 0;

 private:
  static std::string key_of(unsigned cell) { return padded(cell); }
  /// Some overflow their node, and some the log.
  static std::string text_of(std::uint64_t value) {
    return std::to_string(value).append(std::array<std::size_t, 5>{0, 0, 0, 400, 3000}[value % 5], ' ');
  }
  static unsigned end_of(unsigned cell) { return cell < kHalf ? kHalf : kCells; }
  void note(Access::Kind kind, unsigned cell, std::uint64_t value) {
    operation_.accesses.push_back({kind, cell, value});
  }

  void step_in(Transaction& txn, Dice& dice, unsigned cell) {
    const Words::Edit words = words_.in(txn);
    const Strings::Edit strings = strings_.in(txn);
    if (dice.one_in(4)) std::this_thread::yield();
    const Number choice = dice.below(12);
    if (choice < 4) {
      get(words, strings, cell);
    } else if (choice < 6) {
      scan(words, strings, cell);
    } else if (choice < 10) {
      put(words, strings, cell);
    } else if (choice == 10) {
      const Erased<bool> erased = cell < kHalf ? words.erase(cell) : strings.erase(key_of(cell));
      if (dice.one_in(2)) note(Access::is_present, cell, erased);
      note(Access::write, cell, 0);
    } else {
      cell < kHalf ? words.erase_range(cell, kHalf) : strings.erase_range(key_of(cell), key_of(kCells));
      for (unsigned erased = cell; erased < end_of(cell); ++erased) note(Access::write, erased, 0);
    }
  }

  /// Keys beside the cells, so that their nodes split and merge, and the history's too.
  void add_ballast(Dice& dice) {
    const Number first = kCells + dice.below(400);
    if (dice.one_in(4)) {
      words_.erase_range(kCells, first);
      strings_.erase_range(padded(kCells), padded(first));
    }
    for (Number key = first; key < first + 10; ++key) words_.put(key, key), strings_.put(padded(key), "ballast");
  }

  Store& store_;
  Words& words_;
  Strings& strings_;
  std::atomic<std::uint64_t>& clock_;
  Operation operation_;
};

class Histories : protected TwoIndexes {
 protected:
  [[nodiscard]] Client client() { return {store_, words_, strings_, clock_}; }

  std::atomic<std::uint64_t> clock_ = 0;
};

class Serializability : public ::testing::TestWithParam<Mode>, protected Histories {
 protected:
  ~Serializability() override { store_.close(); }

  Stalls stalls_;
};
PMTREE_IN_EVERY_MODE(Serializability);

TEST_P(Serializability, HoldsForTransactionsSnapshotsAndPlainCalls) {
  constexpr unsigned kThreads = 4;
  start_over(GetParam().options, small_pools(&stalls_));
  std::vector<Client> clients(kThreads, client());
  in_threads(kThreads, [&](unsigned thread) {
    Dice dice(thread + 1);
    for (unsigned count = 0; count < 700 * kEffort * kEffort; ++count) clients[thread].act(dice);
  });
  std::vector<std::vector<Operation>> history;
  unsigned conflicts = 0;
  for (Client& done : clients) {
    conflicts += done.tries - done.commits;
    history.push_back(std::move(done.history));
  }
  EXPECT_TRUE(is_serializable(history));
  EXPECT_GT(conflicts, 0U);
  EXPECT_GT(stalls_.count(detail::Moment::locked), 0U);
  expect_sound(store_);
}

// Snapshots come and go beside writers that never rest, so that recording starts and stops, and the budget bites.
TEST_P(Serializability, TotalsHoldWhileSnapshotsComeAndGoAndExpire) {
  constexpr Number kAccounts = 200;
  Options options = GetParam().options;
  options.history_bytes = 32 << 10;  // Less than a snapshot needs once every key has changed.
  start_over(options, small_pools(&stalls_));
  // A snapshot of the empty index would need no old values, and so would never expire.
  for (Number key = 0; key < 2 * kAccounts; ++key) strings_.put(padded(key), std::string(100, 'v'));
  const auto write = [&](unsigned thread) {
    thread_local Dice dice(thread);
    Strings::Batch batch;
    const std::string value(dice.below(200), 'v');
    const Number pair = dice.below(kAccounts) * 2;
    for (const Number key : {pair, pair + 1}) batch.put(padded(key), value);
    strings_.apply(batch);
  };
  std::atomic<unsigned> whole = 0;
  beside_writers(3, write, 2, [&](unsigned thread) {
    for (unsigned round = 0; round < 60 * kEffort; ++round) {
      const std::optional<Errc> code = code_of([&] {
        const Snapshot snapshot = store_.snapshot();
        const auto pairs = listed(strings_.at(snapshot).all());
        for (std::size_t at = 0; at < pairs.size(); at += 2) ASSERT_EQ(pairs[at].second, pairs.at(at + 1).second);
        ++whole;
        while (round % 20 == thread) ASSERT_EQ(listed(strings_.at(snapshot).all()), pairs);
      });
      EXPECT_TRUE(code == Errc::expired || (!code && round % 20 != thread));
      std::this_thread::sleep_for(std::chrono::microseconds(round % 10 == 0 ? 10'000 : 100));
    }
  });
  EXPECT_GT(whole, 0U);
}

/// Two transactions overlap. Each reads, and then writes. A flawed one reads past its transaction, unverified.
class Planted : public ::testing::Test, protected Histories {
 protected:
  using Read = std::function<void(Client&, const Words::View&, const Strings::View&, unsigned side)>;

  bool is_caught(bool flawed, const Read& read, const std::array<unsigned, 2>& written) {
    start_over(unbuffered());
    std::vector<Client> sides(2, client());
    std::array<std::optional<Transaction>, 2> txns;
    for (unsigned side = 0; side < 2; ++side) {
      sides[side].start();
      Transaction& txn = txns[side].emplace(store_.begin());
      const Snapshot snapshot = store_.snapshot();
      flawed ? read(sides[side], words_.at(snapshot), strings_.at(snapshot), side)
             : read(sides[side], words_.in(txn), strings_.in(txn), side);
      sides[side].put(words_.in(txn), strings_.in(txn), written[side]);
    }
    for (unsigned side = 0; side < 2; ++side) {
      if (!error_of([&] { txns[side]->commit(); })) sides[side].end();
    }
    EXPECT_EQ(sides[0].history.size() + sides[1].history.size(), flawed ? 2U : 1U);
    return !is_serializable({sides[0].history, sides[1].history});
  }

  void expect_caught_only_if_flawed(const Read& read, const std::array<unsigned, 2>& written) {
    EXPECT_TRUE(is_caught(true, read, written));
    EXPECT_FALSE(is_caught(false, read, written));
  }
};

TEST_F(Planted, LostUpdate) {
  expect_caught_only_if_flawed([](Client& own, auto& words, auto& strings, unsigned) { own.get(words, strings, 0); },
                               {0, 0});
}

TEST_F(Planted, WriteSkew) {
  expect_caught_only_if_flawed(
      [](Client& own, auto& words, auto& strings, unsigned side) { own.get(words, strings, side * kHalf); },
      {kHalf, 0});
}

TEST_F(Planted, Phantom) {
  expect_caught_only_if_flawed(
      [](Client& own, auto& words, auto& strings, unsigned) { EXPECT_EQ(own.scan(words, strings, kHalf), 0U); },
      {kHalf + 1, kHalf + 2});
}

TEST(Checker, RefusesAStaleRead) {
  const Operation write = {0, 1, {{Access::write, 0, 7}}};
  EXPECT_TRUE(is_serializable({{write}, {{0, 3, {{Access::read, 0, 0}}}}}));
  EXPECT_FALSE(is_serializable({{write}, {{2, 3, {{Access::read, 0, 0}}}}}));
}

}  // namespace
}  // namespace pmtree::testing
