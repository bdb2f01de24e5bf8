#include "crash/scenarios.hpp"

#include <array>
#include <atomic>
#include <future>
#include <set>

#include "pmtree/detail/data/packed_layout.hpp"
#include "pmtree/detail/search/art.hpp"
#include "pmtree/detail/smo/tree_root.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/pool_set.hpp"
#include "pmtree/error.hpp"

namespace pmtree::testing {
namespace {

/// Puts keys `step` apart until a node splits. Returns the next key.
std::uint64_t put_until_split(Trial& trial, std::uint64_t number, std::uint64_t step) {
  const std::uint64_t splits = trial.index().stats().splits;
  for (int puts = 0; trial.index().stats().splits == splits; ++puts, number += step) {
    require(puts < 100, "no node has split");
    trial.put(number);
  }
  return number;
}

/// Leaves the first node with every slot taken, by the multiples of 8.
void fill_one_node(Trial& trial) {
  trial.quietly([&] {
    // Of one size, so that a packed node is rebuilt only for its first growth.
    for (std::uint64_t number = 0; number < 64; ++number) trial.write({trial.key(8 * number), big_endian(number)});
    trial.catch_up();
  });
}

Change any_change(Trial& trial, std::uint64_t number) {
  return {trial.key(number), trial.random()() % 3 == 0 ? std::nullopt : std::optional(trial.value())};
}

void creation(Trial& trial) { trial.put(1); }

void creation_on_two_nodes(Trial& trial) {
  require(trial.mode() != Durability::sync || trial.index().stats().pools == 2, "creation has added no pool");
  trial.put(1);
}

void growth(Trial& trial) {
  fill_one_node(trial);
  trial.index().exhaust_pools();
  if (trial.packed()) trial.index().storage().pools().build_blank(0, detail::kMinPoolBytes, {});
  put_until_split(trial, 1, 8);
  require(trial.index().stats().pools == 2, "the store has not grown");
  trial.put(600);
  trial.sampled(0.5, [&] { trial.reopen(); });
}

/// A pool that was built and never joined the store is removed, and its number is then used in another folder. If the
/// removal were not durable by then, the empty pool would come back and be found first.
void discarded_pool(Trial& trial) {
  fill_one_node(trial);
  trial.quietly([&] {
    trial.index().storage().pools().add_pool(0, detail::kMinPoolBytes, {});
    trial.use_numa_dirs(1);
    trial.reopen();
  });
  trial.index().exhaust_pools();
  trial.sampled(0.3, [&] { put_until_split(trial, 1, 8); });
  require(trial.index().stats().pools == 2, "the store has not grown");
  trial.put(600);
}

void closing(Trial& trial) {
  trial.fill(0, 100, 2);
  for (std::uint64_t round = 0; round < 3; ++round) {
    trial.quietly([&] { trial.apply(trial.puts(1 + 60 * round, 30, 2)); });
    trial.put(round);
    trial.reopen();
  }
  trial.reopen();
}

/// A run's first write to a region of a pool ends its seals. A batch then overwrites the slot of the node's intent.
void first_writes(Trial& trial) {
  trial.fill(0, 100, 2);
  for (std::uint64_t round = 0; round < 4; ++round) {
    trial.quietly([&] { trial.reopen(), trial.reopen(); });  // After a run without writes the media too says clean.
    trial.put(2 * round + 1);
    trial.apply(trial.puts(2 * round + 1, 2, 191));
  }
}

/// Few keys, so that slots are reused and most writes meet the intent of the one before.
void single_writes(Trial& trial) {
  trial.fill(10, 20);
  for (int writes = 0; writes < 60; ++writes) trial.write(any_change(trial, trial.random()() % 3 * 3));
  for (int writes = 0; writes < 40; ++writes) trial.write(any_change(trial, trial.random()() % 40));
}

void splits(Trial& trial) {
  fill_one_node(trial);
  trial.put(16);  // A packed node has no free slot for an update.
  if (trial.index().stats().splits == 0) put_until_split(trial, 129, 8);
  trial.catch_up();
  trial.sampled(0.1, [&] { put_until_split(trial, 1000, 1); });
  trial.fill(5000, 58, 8);
  for (const std::uint64_t first : {5001U, 5002U, 5003U}) trial.apply(trial.puts(first, 20, 8));
  trial.catch_up();
}

/// A full node of words gives the slots of records that leave to those that arrive, the slot of its last insert among
/// them. Recovery would take that for a torn insert, had its intent stayed on the media.
void reused_slots(Trial& trial) {
  fill_one_node(trial);
  trial.quietly([&] {
    trial.erase(0);
    trial.put(1000);
  });
  trial.simulator().plan().images_a_point *= 4;
  std::vector<Change> batch;
  for (std::uint64_t number = 1; batch.size() < 63; ++number) {
    if (number % 8 != 0) batch.push_back({trial.key(number), trial.value()});
  }
  trial.apply(batch);
}

/// The updater's thread splits nodes as they fill, and the key that filled one is then changed in place.
void early_splits(Trial& trial) {
  const auto put_until_split_early = [&](std::uint64_t number) {
    for (int puts = 0;; ++puts, number += 8) {
      require(puts < 200, "no node was split early");
      trial.quietly([&] { trial.write({trial.key(number), big_endian(number)}); });
      const std::uint64_t before = trial.index().stats().splits;
      std::async(std::launch::async, [&] { trial.index().split_early(); }).get();
      if (trial.index().stats().splits > before) break;
    }
    trial.simulator().crash_point();
    trial.put(number);
  };
  put_until_split_early(0);  // At the node's end.
  put_until_split_early(1);  // In its middle.
  trial.catch_up();
}

void merges(Trial& trial) {
  trial.fill(0, 232);
  trial.quietly([&] {
    for (std::uint64_t number = 0; number < 232; ++number) {
      if (number % 10 >= 3) trial.erase(number);
    }
  });
  const std::uint64_t before = trial.index().stats().merges;
  for (std::uint64_t number = 0; number < 232; number += 10) {
    trial.erase(number);
    trial.catch_up();
  }
  require(trial.index().stats().merges > before, "no nodes have merged");
}

void range_erases(Trial& trial) {
  trial.fill(0, 600);
  for (const auto& [from, to] : {std::pair(3U, 9U), {50U, 70U}, {100U, 400U}, {20U, 590U}, {0U, 1000U}}) {
    trial.erase_range(from, to);
    if (from != 100) trial.catch_up();
  }
}

void batches(Trial& trial) {
  trial.fill(0, 150, 4);
  // Overwrites alone take a shorter way: in two nodes, in one, and not where a node's intent describes the record.
  trial.apply(trial.puts(4, 2, 400));
  trial.apply(trial.puts(4, 3, 4));
  for (const std::uint64_t last : {597U, 598U}) {
    trial.put(last);
    trial.apply(trial.puts(last - 1, 2));
  }
  for (const std::uint64_t count : {1U, 2U, 2U, 5U, 12U}) {
    std::vector<Change> batch;
    batch.reserve(count);
    for (std::uint64_t at = 0; at < count; ++at) batch.push_back(any_change(trial, at * 50 + trial.random()() % 50));
    trial.apply(batch);
  }
  trial.apply(trial.puts(1, 700));  // More steps than a lane holds, and more nodes than a log entry.
  trial.catch_up();
  std::vector<Change> batch = trial.puts(30, 600);
  for (Change& change : batch) change.value.reset();
  trial.apply(batch);
  trial.catch_up();
}

void bulk_load(Trial& trial) {
  trial.bulk_load(trial.puts(0, 700, 3));
  trial.put(1);
  trial.catch_up();
}

const detail::ArtNode* art_root(Trial& trial) {
  const detail::Storage& store = trial.index().storage();
  const detail::Ref root = detail::tree_root(store).built_in.art.load();
  return detail::is_inner(root) ? &store.at<detail::ArtNode>(detail::untagged(root)) : nullptr;
}

/// Makes a node of 17 keys from `first` on, after all others. Its anchor is where `first` parts from the key before.
void append_node(Trial& trial, std::uint64_t first) {
  trial.quietly([&] {
    const std::string last = trial.ledger().done().empty() ? big_endian(0) : trial.ledger().done().rbegin()->first;
    std::uint64_t previous = 0;
    for (const char byte : last.substr(0, 8)) previous = previous << 8 | static_cast<std::uint8_t>(byte);
    // Enough to overfill the last node, with the shortest separator just where an append is cut.
    std::vector<Change> batch = trial.puts(previous + 1, trial.ledger().done().empty() ? 58 : 41);
    for (Change& change : trial.puts(first, 17)) batch.push_back(std::move(change));
    trial.apply(batch);
    trial.erase_range(previous + (previous == 0 ? 18 : 1), first);
  });
}

/// The root gains a child for each first byte, and loses them again. Over packed nodes it starts as a bucket.
void art_sizes(Trial& trial) {
  const std::uint64_t children = trial.packed() ? 64 : 51;
  const std::set<std::uint64_t> watched = {1, 2, 3, 4, 5, 12, 13, 16, 17, 18, 36, 37, 48, 49, 50, 62, 63};
  std::vector<detail::ArtSize> sizes;
  const auto replay = [&](std::uint64_t child) {
    trial.sampled(watched.contains(child) ? 1 : 0, [&] { trial.catch_up(); });
    const detail::ArtNode* const root = art_root(trial);
    if (root != nullptr && (sizes.empty() || sizes.back() != root->size)) sizes.push_back(root->size);
  };
  for (std::uint64_t child = 1; child <= children; ++child) {
    append_node(trial, child << 56);
    replay(child);
  }
  for (std::uint64_t child = children; child >= 1; --child) {
    trial.quietly([&] { trial.erase_range(child << 56, (child + 1) << 56); });
    replay(child);
  }
  using enum detail::ArtSize;
  std::ranges::replace(sizes, long_node16, node16);
  std::vector expected = trial.packed() ? std::vector{bucket} : std::vector{node4, node16, node48};
  expected.insert(expected.end(), {node256, node48, node16, node4});
  require(sizes == expected, "the root missed a size");
}

/// A bucket of anchors with two bytes gets holes, shrinks, and bursts into smaller ones.
void art_buckets(Trial& trial) {
  if (!trial.packed()) return;
  const auto first_of = [](std::uint64_t node) { return (1 + node / 4) << 56 | node % 4 << 48; };
  for (std::uint64_t node = 0; node < 12; ++node) append_node(trial, first_of(node));
  trial.quietly([&] { trial.catch_up(); });
  for (const auto& [from, to] : {std::pair(1U, 2U), {3U, 10U}}) {
    trial.quietly([&] { trial.erase_range(first_of(from), first_of(to)); });
    trial.catch_up();
  }
  require(art_root(trial)->size == detail::ArtSize::bucket, "the root is no bucket");
  append_node(trial, first_of(11) + (1 << 24));
  trial.catch_up();
  require(art_root(trial)->size != detail::ArtSize::bucket, "the bucket has not burst");
}

void art_prefixes(Trial& trial) {
  constexpr std::uint64_t kShared = 0x0101010101010000;
  const auto prefix_below_root = [&] {
    const detail::Ref child = art_root(trial)->slot(1).load();
    return detail::is_inner(child) ? trial.index().storage().at<detail::ArtNode>(detail::untagged(child)).prefix_bytes
                                   : 0;
  };
  const auto append = [&](std::uint64_t first) {
    append_node(trial, first);
    trial.catch_up();
  };
  const auto remove = [&](std::uint64_t first) {
    trial.quietly([&] { trial.erase_range(first, first + 17); });
    trial.catch_up();
  };
  for (const std::uint64_t first : {kShared, kShared + 0x100, kShared + 0x200}) append(first);
  remove(kShared);  // Its anchor was the first byte alone.
  const int whole = prefix_below_root();
  append(0x0101020000000000);
  require(prefix_below_root() < whole, "no prefix was split");
  remove(0x0101020000000000);
  require(prefix_below_root() == whole, "no prefixes were joined");
  remove(kShared + 0x200);
  remove(kShared + 0x100);
}

/// Nodes are made, split again, dropped and made anew before the search layer hears of any of it.
void lagging_updater(Trial& trial) {
  for (std::uint64_t child = 1; child <= 18; ++child) append_node(trial, child << 56);
  trial.quietly([&] { trial.catch_up(); });
  for (std::uint64_t round = 0; round < 2; ++round) {
    const std::uint64_t first = (30 + round) << 56;
    append_node(trial, first);
    trial.sampled(0.5, [&] {
      trial.apply(trial.puts(first + 100, 100, 8));
      trial.apply(trial.puts(first + 101, 60, 8));
      trial.erase_range(first, first + 1000);
    });
    append_node(trial, first + (round == 0 ? 0 : std::uint64_t{5} << 56));
    require(trial.index().stats().updater_lag >= 5, "the updater does not lag");
    trial.simulator().plan().images_a_point *= 4;
    trial.catch_up();
    trial.simulator().plan().images_a_point /= 4;
  }
}

/// Two threads replay the splits and removals of several subtrees, one of which is emptied and filled again.
void divided_replay(Trial& trial) {
  if (trial.mode() == Durability::sync) return;
  trial.quietly([&] {
    for (std::uint64_t child = 1; child <= 5; ++child) trial.apply(trial.puts(child << 56, 120, 1 << 20));
    trial.catch_up();
    for (std::uint64_t child = 1; child <= 3; ++child) trial.apply(trial.puts((child << 56) + 1, 70, 1 << 20));
    trial.erase_range(std::uint64_t{3} << 56, std::uint64_t{5} << 56);
    trial.apply(trial.puts(std::uint64_t{4} << 56, 120, 1 << 20));
  });
  require(trial.index().stats().updater_lag >= 5, "the updater does not lag");
  auto second = std::async(std::launch::async, [&] { trial.index().catch_up(); });
  trial.catch_up();
  second.get();
}

/// Two threads take turns at making and dropping nodes at the same anchors, so the order of lanes is not that of time.
void crossed_lanes(Trial& trial) {
  trial.fill(0, 40);
  for (const std::launch first : {std::launch::async, std::launch::deferred}) {
    const std::launch second = first == std::launch::async ? std::launch::deferred : std::launch::async;
    trial.quietly([&] {
      std::async(first, [&] { trial.apply(trial.puts(1 << 20, 150)); }).get();
      std::async(second, [&] {
        trial.erase_range(1 << 20, 2 << 20);
        trial.apply(trial.puts(1 << 20, 150));
      }).get();
    });
    trial.catch_up();
    trial.quietly([&] { trial.erase_range(1 << 20, 2 << 20); });
  }
}

/// Groups of lanes are added, written, found by recovery, and removed by a close.
void lane_groups(Trial& trial) {
  if (trial.mode() == Durability::sync) return;
  const auto has_groups = [&] {
    const detail::Storage& storage = trial.index().storage();
    return storage.pools().root().lane_groups[0].load() != 0 && detail::tree_root(storage).log_groups[0].load() != 0;
  };
  trial.apply(trial.puts(0, 100, 8));
  trial.apply(trial.puts(1, 100, 8));
  require(has_groups(), "the lanes are in the root");
  trial.erase_range(20, 700);
  trial.reopen();
  require(!has_groups(), "a close has left the lanes");
}

void overflow_records(Trial& trial) {
  if (!trial.packed()) return;
  const auto text = [&](std::size_t bytes) {
    std::string made;
    while (made.size() < bytes) made += big_endian(trial.random()());
    return made.substr(0, bytes);
  };
  trial.fill(0, 40);
  const std::string long_key = trial.key(5) + text(300);
  for (const std::size_t bytes : {255U, 3000U, 10U, 8192U, 300'000U, 254U}) trial.write({trial.key(7), text(bytes)});
  for (const std::size_t bytes : {0U, 1000U}) trial.write({long_key, text(bytes)});
  trial.write({long_key, {}});
  // Long keys with a long common start make long anchors.
  std::vector<Change> batch;
  batch.reserve(100);
  for (std::uint64_t number = 0; number < 100; ++number) batch.push_back({long_key + big_endian(number), text(20)});
  trial.apply(batch);
  trial.catch_up();
  trial.erase_range(4, 9);
  trial.catch_up();
}

/// Single puts of values that take one block, over all that a key may hold, and among writes that leave an intent.
void large_values(Trial& trial) {
  if (!trial.packed()) return;
  trial.fill(0, 20);
  for (int writes = 0; writes < 24; ++writes) {
    const std::uint64_t number = 18 + trial.random()() % 4;
    if (writes % 4 == 3) {
      trial.write(any_change(trial, number));
    } else {
      trial.write({trial.key(number), big_endian(trial.random()()) + std::string(300 + trial.random()() % 900, 'v')});
    }
  }
  // Over a value of many blocks the put takes back the redo record that it has staged, and starts again.
  trial.quietly([&] { trial.write({trial.key(18), std::string(detail::kChunkBytes, 'x')}); });
  trial.write({trial.key(18), std::string(300, 'y')});
}

/// Nodes store their keys' common start once, and then meet keys without it: by a put, a batch and a merge.
void node_prefixes(Trial& trial) {
  if (!trial.packed()) return;
  constexpr std::uint64_t kFirst = 0x0102030405060700;
  const auto prefix_at = [&](std::uint64_t number) {
    const detail::Storage& storage = trial.index().storage();
    const detail::Art art(storage.addresses(), detail::tree_root(storage).built_in);
    return storage.at<detail::PackedLayout::Node>(art.floor(trial.key(number))).prefix_bytes();
  };
  trial.fill(kFirst, 200);
  require(prefix_at(kFirst + 199) == 7, "the last node has no prefix");
  trial.put(kFirst + 201);
  trial.put(kFirst + 0x100);
  trial.catch_up();
  require(prefix_at(kFirst + 199) == 6, "the prefix has not shrunk");
  trial.apply(trial.puts(kFirst + 202, 2, std::uint64_t{1} << 32));
  trial.erase_range(kFirst + 70, kFirst + 195);
  trial.catch_up();
}

/// A write that fails must leave nothing behind that a later crash could act on.
void full_store(Trial& trial) {
  fill_one_node(trial);
  trial.index().exhaust_pools();
  for (std::uint64_t number = 0; number < 48; number += 8) {
    trial.erase(number);
    trial.write({trial.key(number), big_endian(0)});
    bool refused = false;
    try {
      std::vector<Change> batch = trial.puts(1000, 70);
      trial.apply(batch);
    } catch (const Error& error) {
      refused = error.code() == Errc::no_space;
    }
    require(refused, "the store is not full");
    if (!trial.packed()) trial.put(number);
  }
  trial.erase_range(100, 300);
}

void churn(Trial& trial, unsigned writer, unsigned writers, int operations, Random random) {
  const auto change_at = [&](std::uint64_t place, bool erase) {
    Change change = {trial.key(place * writers + writer), {}};
    if (!erase) change.value = big_endian(random()) + std::string(trial.packed() ? random() % 30 : 0, 'v');
    return change;
  };
  for (; operations > 0; --operations) {
    const std::uint64_t place = random() % 150;
    const bool erase = random() % 5 < 2;
    const auto kind = random() % 8;
    if (kind == 0) {
      trial.catch_up();
    } else if (kind < 4) {
      std::vector<Change> batch;
      for (std::uint64_t count = 2 + random() % 70; count > 0; --count)
        batch.push_back(change_at(place + count, erase));
      trial.apply(batch, writer);
    } else {
      trial.write(change_at(place, erase), writer);
    }
  }
}

void random_writes(Trial& trial) {
  trial.fill(0, 100, 2);
  churn(trial, 0, 1, 30, Random(trial.random()()));
}

void two_writers(Trial& trial) {
  trial.fill(0, 60, 3);
  auto second = std::async(std::launch::async, churn, std::ref(trial), 1, 2, 20, Random(trial.random()()));
  churn(trial, 0, 2, 20, Random(trial.random()()));
  second.get();
}

/// Each change is built on by another thread, whose fences do nothing for the first one's flushes.
void handovers(Trial& trial) {
  const auto elsewhere = [&](std::uint64_t number) {
    std::async(std::launch::async, [&] {
      trial.erase(number + 8);
      trial.put(number);
    }).get();
  };
  fill_one_node(trial);
  trial.reopen();
  elsewhere(0);
  trial.sampled(0.2, [&] { trial.apply(trial.puts(1, 10, 8)); });
  elsewhere(32);
  trial.catch_up();
  trial.erase_range(100, 400);
  elsewhere(64);
}

/// A reader asks for the key that is being written, and what it is told may not be lost.
void watched_writes(Trial& trial) {
  trial.fill(0, 50, 3);
  std::atomic<bool> done = false;
  std::atomic<bool> witnessed = false;
  auto reader = std::async(std::launch::async, [&] {
    for (std::uint64_t turn = 0; !done; ++turn) {
      std::vector<std::string> keys;
      std::uint64_t serial = 0;
      trial.simulator().exclusively([&] {
        keys = trial.ledger().keys_in_flight();
        serial = trial.ledger().serial();
      });
      if (keys.empty()) continue;
      const Change seen = {keys[turn % keys.size()], trial.index().get(keys[turn % keys.size()])};
      trial.simulator().exclusively([&] {
        if (trial.ledger().serial() != serial) return;
        trial.ledger().witness(seen);
        witnessed = true;
      });
    }
  });
  const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> stop(&done, [](auto* flag) { *flag = true; });
  for (int rounds = 0; rounds == 0 || !witnessed; ++rounds) {
    require(rounds < 100, "the reader has seen no write in flight");
    churn(trial, 0, 1, 20, Random(trial.random()()));
  }
  done = true;
  reader.get();
}

/// A little of everything, for plans that make much of each crash.
void tour(Trial& trial) {
  fill_one_node(trial);
  trial.erase(8);
  trial.put(9);
  trial.put(9);
  put_until_split(trial, 1, 8);
  trial.catch_up();
  trial.erase_range(20, 1000);
  trial.catch_up();
  trial.reopen();
}

/// Removing one child of many changes a single word, which needs no redo record.
void killed_updater(Trial& trial) {
  for (std::uint64_t child = 1; child <= 6; ++child) append_node(trial, child << 56);
  trial.quietly([&] { trial.catch_up(); });
  for (const std::uint64_t child : {2U, 4U}) {
    trial.quietly([&] { trial.erase_range(child << 56, (child + 1) << 56); });
    trial.catch_up();
  }
}

void make_much_of_kills(TrialPlan& plan) {
  plan.crashes.images_a_point = 1;
  plan.crashes.kill_share = 0.6;
}

void changing_modes(Trial& trial) {
  trial.fill(0, 60);
  for (const Durability mode : {Durability::process, Durability::adr, Durability::sync, Durability::eadr}) {
    trial.reopen(mode);
    trial.put(trial.random()() % 100);
  }
}

/// Over many nodes, since only in one that spans two pages can the header reach the disk without the record.
void failed_syncs(Trial& trial) {
  if (trial.mode() != Durability::sync) return;
  trial.fill(0, 1000, 2);
  for (int round = 0; round < 40; ++round) trial.with_failure(0, [&] { trial.put(trial.random()() % 2000); });
  for (unsigned round = 0; round < 20; ++round) {
    trial.with_failure(round % 8, [&] { churn(trial, 0, 1, 20, Random(trial.random()())); });
  }
  for (unsigned operations = 0; operations < 5; ++operations) {
    trial.with_failure(operations, [&] {
      trial.put(1);
      trial.reopen();
    });
  }
}

/// The put that needs a pool meets a failure at each step of building it and of adding it to the store.
void failed_growth(Trial& trial) {
  if (trial.mode() != Durability::sync) return;
  for (unsigned operations = 0; trial.index().stats().pools == 1; ++operations) {
    require(operations < 12, "the store has not grown");
    trial.index().exhaust_pools();
    trial.with_failure(operations, [&] { trial.apply(trial.puts(0, 100)); });
  }
}

void die_after_failures(TrialPlan& plan) {
  plan.crashes.point_share = std::max(plan.crashes.point_share, 0.2);  // Some have too few points to sample less.
  plan.crashes.images_a_point = 2;
  plan.crashes.kill_share = 0.3;
  plan.crashes.later_point_share = 0.15;
}

constexpr std::array kScenarios = {
    Scenario{"creation_on_two_nodes", creation_on_two_nodes,
             [](TrialPlan& plan) {
               plan.from_nothing = plan.changes_node = true;
               plan.crashes.images_a_point = 1;
             }},
    Scenario{"creation", creation,
             [](TrialPlan& plan) {
               plan.from_nothing = true;
               plan.crashes.images_a_point = 2;
             }},
    Scenario{"creation_with_a_log", creation,
             [](TrialPlan& plan) {
               plan.from_nothing = plan.buffers_in_sync = true;
               plan.crashes.point_share = plan.mode == Durability::sync ? 1 : 0;
               plan.crashes.images_a_point = 4;
               plan.crashes.kill_share = 0.3;
             }},
    Scenario{"growth", growth, [](TrialPlan& plan) { plan.numa_dirs = plan.crashes.seed % 2; }},
    Scenario{"discarded_pool", discarded_pool},
    Scenario{"closing", closing},
    Scenario{"first_writes", first_writes},
    Scenario{"single_writes", single_writes},
    Scenario{"splits", splits},
    Scenario{"reused_slots", reused_slots},
    Scenario{"early_splits", early_splits},
    Scenario{"merges", merges},
    Scenario{"range_erases", range_erases},
    Scenario{"batches", batches},
    Scenario{"bulk_load", bulk_load},
    Scenario{"art_sizes", art_sizes},
    Scenario{"art_buckets", art_buckets},
    Scenario{"art_prefixes", art_prefixes},
    Scenario{"lagging_updater", lagging_updater},
    Scenario{"divided_replay", divided_replay,
             [](TrialPlan& plan) {
               plan.divides_replay = true;
               plan.crashes.kill_share = 0.1;
             }},
    Scenario{"crossed_lanes", crossed_lanes,
             [](TrialPlan& plan) {
               plan.retires_in_steps = true;
               plan.crashes.images_a_point = 1;
             }},
    Scenario{"lane_groups", lane_groups,
             [](TrialPlan& plan) {
               plan.uses_lane_groups = true;
               plan.changes_mode = true;
               plan.crashes.kill_share = 0.2;
             }},
    Scenario{"overflow_records", overflow_records},
    Scenario{"large_values", large_values, make_much_of_kills},
    Scenario{"node_prefixes", node_prefixes},
    Scenario{"full_store", full_store, [](TrialPlan& plan) { plan.max_bytes = detail::kMinPoolBytes; }},
    Scenario{"random_writes", random_writes},
    Scenario{"two_writers", two_writers},
    Scenario{"handovers", handovers},
    Scenario{"watched_writes", watched_writes},
    Scenario{"crashes_in_recovery", tour, [](TrialPlan& plan) { plan.crashes.recrash_share = 0.3; }},
    Scenario{"kills", tour, make_much_of_kills},
    Scenario{"killed_updater", killed_updater, make_much_of_kills},
    Scenario{"failed_syncs", failed_syncs, die_after_failures},
    Scenario{"failed_growth", failed_growth, die_after_failures},
    Scenario{"other_modes", changing_modes,
             [](TrialPlan& plan) {
               plan.changes_mode = true;
               plan.crashes.kill_share = 0.3;
             }},
};

}  // namespace

std::span<const Scenario> all_scenarios() { return kScenarios; }

Outcome run(const Scenario& scenario, TrialPlan plan) {
  if (scenario.adjust != nullptr) scenario.adjust(plan);
  Trial trial(plan);
  std::string own_failure;
  try {
    scenario.steps(trial);
  } catch (const std::exception& error) {
    own_failure = std::string("the scenario itself failed: ") + error.what();
  }
  trial.simulator().plan().point_share = 0;
  const std::string& failure = trial.simulator().failure();
  return {failure.empty() ? own_failure : failure, trial.simulator().tally()};
}

}  // namespace pmtree::testing
