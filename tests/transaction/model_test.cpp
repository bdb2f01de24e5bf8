// Snapshots of all ages and transactions, against copies of a std::map.
#include <random>

#include "pmtree/detail/engine/store_engine.hpp"
#include "transaction/fixture.hpp"

namespace pmtree::testing {
namespace {

constexpr unsigned kSteps = PMTREE_ASAN ? 250 : 600;
constexpr std::uint64_t kKeys = 1500;

/// One index, and what it should hold.
template <class Subject>
class Modelled {
 public:
  using Model = ModelOf<Subject>;
  using Key = typename Subject::key_type;

  Modelled(Store& store, std::string name, std::uint64_t seed) : store_(store), name_(std::move(name)), random_(seed) {}

  /// Changes the index in any way. Returns true if that was a drop.
  bool change() {
    const std::uint64_t first = below(kKeys);
    switch (below(40)) {
      case 0:
        store_.drop(name_);
        index = open();
        model.clear();
        return true;
      case 1:
      case 2:
        load();
        break;
      case 3:
      case 4:
      case 5:
        erase_range(index, model, first, first + below(kKeys / 2));
        break;
      case 6:
      case 7:
      case 8:
      case 9:
        apply_batch(first);
        break;
      default:
        for (int writes = 0; writes < 8; ++writes) write_one(index, model);
    }
    return false;
  }

  /// Writes in the transaction and in `own`, and checks what it sees, while stepping through it too.
  void edit(Transaction& txn, Model& own) {
    typename Subject::Edit edit = index.in(txn);
    for (std::uint64_t writes = below(below(8) == 0 ? 300 : 10); writes != 0; --writes) write_one(edit, own);
    if (const std::uint64_t first = below(kKeys); below(4) == 0) erase_range(edit, own, first, first + below(200));
    expect_shows(edit, own, [&] { write_one(edit, own); });
  }

  template <class F>
  void expect_shows(const typename Subject::View& view, const Model& expected, const F& meanwhile) {
    const std::array<Key, 3> keys = {key(below(kKeys)), key(below(kKeys)), key(below(kKeys))};
    const std::array<typename Subject::key_view, 3> wanted = {keys[0], keys[1], keys[2]};
    std::array<std::optional<typename Subject::mapped_type>, 3> results;
    view.get_many(wanted, results);
    for (std::size_t at = 0; at < keys.size(); ++at) {
      const auto found = expected.find(keys[at]);
      ASSERT_EQ(results[at], found != expected.end() ? std::optional(found->second) : std::nullopt);
      ASSERT_EQ(view.get(keys[at]), results[at]);
      ASSERT_EQ(view.read(keys[at], [&](auto value) { EXPECT_EQ(value, results[at]); }), view.contains(keys[at]));
    }

    const auto [from, to] = std::minmax(keys[0], keys[1]);
    decltype(listed(view.all())) pairs(expected.lower_bound(from), expected.lower_bound(to));
    ASSERT_EQ(listed(view.range(from, to)), pairs);
    std::ranges::reverse(pairs);
    ASSERT_EQ(listed(view.range(from, to).reversed()), pairs);
    ASSERT_TRUE(std::ranges::equal(view.range_from(to).keys(),
                                   std::ranges::subrange(expected.lower_bound(to), expected.end()) | std::views::keys));
    auto next = expected.lower_bound(from);
    const std::size_t limit = below(100);
    const std::size_t count = view.scan(from, limit, [&](auto key, auto value) {
      ASSERT_TRUE(next != expected.end() && next->first == key && next->second == value);
      ++next;
    });
    ASSERT_TRUE(count == limit || next == expected.end());

    auto cursor = view.cursor();
    cursor.seek_for_prev(keys[2]);
    auto place = before(expected, expected.upper_bound(keys[2]));
    for (int steps = 0; steps < 12 && place != expected.end(); ++steps) {
      ASSERT_TRUE(cursor.valid() && cursor.key() == place->first && cursor.value() == place->second);
      const Key here = place->first;
      meanwhile();
      const bool forward = below(3) != 0;
      forward ? cursor.next() : cursor.prev();
      place = forward ? expected.upper_bound(here) : before(expected, expected.lower_bound(here));
    }
    ASSERT_EQ(cursor.valid(), place != expected.end());
  }

  void write_nearby() { write_one(index, model); }

 private:
  [[nodiscard]] Subject open() { return store_.index<Key, typename Subject::mapped_type>(name_); }
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  static auto before(const Model& map, typename Model::const_iterator place) {
    return place == map.begin() ? map.end() : std::prev(place);
  }
  /// Some string keys are too long for a node.
  static Key key(std::uint64_t number) {
    if constexpr (std::is_same_v<Subject, Strings>) {
      return key_for<Strings>(number) + std::string(number % 97 == 0 ? 300 : 0, 'k');
    } else {
      return number;
    }
  }
  auto value() { return value_for<Subject>(random_(), below(30) == 0 ? below(5000) : below(24)); }

  template <class Target>
  void write_one(Target& target, Model& own) {
    const Key chosen = key(below(kKeys));
    const auto fresh = value();
    switch (below(4)) {
      case 0:
        ASSERT_EQ(target.erase(chosen), own.erase(chosen) == 1);
        break;
      case 1:
        ASSERT_EQ(target.insert(chosen, fresh), own.emplace(chosen, fresh).second);
        break;
      default:
        target.put(chosen, own[chosen] = fresh);
    }
  }

  template <class Target>
  void erase_range(Target& target, Model& own, std::uint64_t first, std::uint64_t end) {
    const std::size_t size = own.size();
    own.erase(own.lower_bound(key(first)), own.lower_bound(key(end)));
    ASSERT_EQ(target.erase_range(key(first), key(end)), size - own.size());
  }

  void apply_batch(std::uint64_t first) {
    typename Subject::Batch batch;
    for (std::uint64_t number = first, end = first + below(500); number < end; ++number) {
      if (below(4) == 0) {
        batch.erase(key(number));
        model.erase(key(number));
      } else {
        batch.put(key(number), model[key(number)] = value());
      }
    }
    index.apply(batch);
  }

  /// One in three fails at its end, and is taken back.
  void load() {
    erase_range(index, model, 0, 2 * kKeys);
    std::vector<std::pair<Key, typename Subject::mapped_type>> pairs;
    for (std::uint64_t number = 0; number < kKeys; number += 1 + below(2)) pairs.emplace_back(key(number), value());
    if (below(3) == 0) pairs.push_back(pairs.front());
    if (!error_of([&] { index.bulk_load(pairs); })) model.insert(pairs.begin(), pairs.end());
  }

  Store& store_;
  std::string name_;
  std::mt19937_64 random_;

 public:
  Subject index = open();
  Model model;
};

class Snapshots : public ::testing::TestWithParam<Mode> {};
PMTREE_IN_EVERY_MODE(Snapshots);

void expect_snapshots_match(const Options& options, bool with_copies) {
  const Folder folder;
  detail::Environment environment = single_threaded();
  environment.bulk_step_bytes = 256;
  environment.sparse_on_tmpfs = true;
  environment.changes_before_copy = 32;
  Store store = detail::open_store(folder.path() / "store", options, environment);
  unsigned steps_with_copies = 0;
  Modelled<Words> words(store, "words", 1);
  Modelled<Strings> strings(store, "strings", 2);
  struct Past {
    Snapshot snapshot;
    ModelOf<Words> words;
    ModelOf<Strings> strings;
  };
  std::vector<Past> pasts;
  std::mt19937_64 random(3);

  for (unsigned step = 0; step < kSteps && !::testing::Test::HasFailure(); ++step) {
    SCOPED_TRACE(step);
    // An index that is made after a snapshot is empty there.
    if (words.change()) std::ranges::for_each(pasts, [](Past& past) { past.words.clear(); });
    if (strings.change()) std::ranges::for_each(pasts, [](Past& past) { past.strings.clear(); });
    if (step % 50 == 49) store.compact();
    if (step % 200 >= 150) {  // Long enough for the recording to stop.
      pasts.clear();
      continue;
    }
    if (random() % 3 == 0 || pasts.empty()) pasts.push_back({store.snapshot(), words.model, strings.model});
    if (random() % 40 < pasts.size() - 1) pasts.erase(pasts.begin() + static_cast<int>(random() % pasts.size()));

    if (with_copies) detail::engine_of(store).copier().run();
    steps_with_copies += detail::engine_of(store).history()->copies().bytes() != 0 ? 1 : 0;

    const Past& past = pasts[random() % pasts.size()];
    words.expect_shows(words.index.at(past.snapshot), past.words, [&] { words.write_nearby(); });
    strings.expect_shows(strings.index.at(past.snapshot), past.strings, [&] { strings.write_nearby(); });

    if (random() % 4 != 0) continue;
    Past own = {{}, words.model, strings.model};
    Transaction txn = store.begin();
    const bool commits = random() % 2 == 0;
    for (int writes = 0; !commits && writes < 100; ++writes) words.write_nearby(), strings.write_nearby();
    words.edit(txn, own.words);
    strings.edit(txn, own.strings);
    if (!commits) continue;
    txn.commit();
    words.model = std::move(own.words);
    strings.model = std::move(own.strings);
  }
  EXPECT_TRUE(is_whole(words.index, words.model));
  EXPECT_TRUE(is_whole(strings.index, strings.model));
  EXPECT_GT(store.stats().splits, 0U);
  EXPECT_GT(store.stats().merges, 0U);
  EXPECT_EQ(steps_with_copies > kSteps / 4, with_copies) << steps_with_copies;
}

TEST_P(Snapshots, OfAllAgesMatchTheirModels) { expect_snapshots_match(GetParam().options, false); }
TEST_P(Snapshots, AndSoDoTheirCopies) { expect_snapshots_match(GetParam().options, true); }

}  // namespace
}  // namespace pmtree::testing
