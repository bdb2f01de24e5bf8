#include "damage/calls.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

#include "pmtree/detail/engine/store_engine.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/pmtree.hpp"
#include "support/crash_simulator.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using Plane = RTree<2>;

constexpr std::uint64_t kKeys = 900;
constexpr std::uint64_t kBoxes = 150;

Options options_for(const Past& past) {
  return {.durability = past.durability, .write_buffer = past.buffered, .write_buffer_bytes = kMiB / 4};
}

template <class Store>
typename Store::key_type key_at(std::uint64_t number) {
  if constexpr (std::is_same_v<Store, Words>) {
    return number << 50;
  } else {
    return key_for<Strings>(number * 7).append(number % 97 == 0 ? 300 : number % 3, 'k');
  }
}

/// A key just above one of those, which the store does not have at first.
std::uint64_t beside(std::uint64_t key, char step) { return key + static_cast<unsigned char>(step); }
std::string beside(const std::string& key, char step) { return key + step; }

/// Boxes lie along a line, each a little further from the last.
Plane::Box box_of(std::uint64_t id) {
  const auto x = static_cast<double>(id * id);
  return {{x, 1}, {x + 0.5, 2}};
}

}  // namespace

Holdings build_store(const Past& past, const fs::path& dir) {
  const Folder scratch;
  Holdings held;
  auto strings = open_small<Strings>(scratch.path(), options_for(past), sparse_environment());
  auto words = strings.store().index<std::uint64_t, std::uint64_t>("words");
  auto plane = strings.store().rtree<2>("plane");
  const auto put = [&](std::uint64_t number, std::size_t bytes) {
    strings.put(key_at<Strings>(number), held.strings[key_at<Strings>(number)] = value_for<Strings>(number, bytes));
    words.put(key_at<Words>(number), held.words[key_at<Words>(number)] = number + bytes);
  };
  for (std::uint64_t step = 0; step < kKeys; ++step) {
    put(step * 377 % kKeys, step == 500 ? 132'000 : step % 60 == 0 ? 300 : step % 9);
  }
  for (std::uint64_t id = 0; id < kBoxes; ++id) plane.insert(box_of(id), *held.boxes.insert(id).first);
  require_sound(strings.check());  // It drains the buffer.
  for (std::uint64_t number = 5; number < kKeys; number += 40) put(number, number == 45 ? 900 : 10);
  detail::engine_of(strings.store()).forest().updater().catch_up();
  if (past.closed) strings.close();
  fs::copy(scratch.path(), dir);
  return held;
}

class Caller::Calls {
 public:
  Calls(fs::path dir, const Past& past, const Holdings& held, bool read_only, bool judges)
      : dir_(std::move(dir)), options_(options_for(past)), held_(&held), judges_(judges) {
    options_.read_only = read_only;
    options_.history_bytes = kMiB;
    static_cast<void>(is_answered([&] { open(); }));
  }

  template <class F>
  bool is_answered(const F& work) {
    const std::optional<Error> error = error_of(work);
    require(!error || error->code() == Errc::corrupt || !judges_, error ? error->what() : "");
    return !error;
  }

  bool call(unsigned number, std::uint32_t place);

  double readable_share() {
    double readable = 0;
    for (std::uint32_t place = 0; place < kKeys; ++place)
      readable += (call(0, place) ? 1 : 0) + (call(1, place) ? 1 : 0);
    for (std::uint32_t id = 0; id < kBoxes; ++id) readable += call(kFirstOfThePlane, id) ? 1 : 0;
    return readable / (2 * kKeys + kBoxes);
  }

  static constexpr unsigned kReadsOfAnIndex = 7;
  static constexpr unsigned kFirstOfThePlane = 2 * kReadsOfAnIndex;
  static constexpr unsigned kFirstOfTheStore = kFirstOfThePlane + 3;
  static constexpr unsigned kFirstWrite = kFirstOfTheStore + 4;
  static constexpr unsigned kWritesToAnIndex = 7;
  static constexpr unsigned kFirstOtherWrite = kFirstWrite + 2 * kWritesToAnIndex;
  static constexpr unsigned kEnd = kFirstOtherWrite + 7;

 private:
  void open() {
    detail::Environment environment = sparse_environment();
    environment.lookups_per_sweep_step = 16;
    store_ = detail::open_store(dir_, options_, environment);
  }
  void expect(bool holds, const char* call) const { require(holds || !judges_, std::string(call) + " is wrong"); }

  template <class Index>
  static std::optional<typename Index::mapped_type> lookup(const ModelOf<Index>& model,
                                                           const typename Index::key_type& key) {
    const auto found = model.find(key);
    return found != model.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Whatever a scan gives before it throws must be right too.
  template <class Found, class Expected>
  void expect_run(Found&& found, const Expected& expected, std::size_t most, const char* call) const {
    auto next = expected.begin();
    for (const auto& [key, value] : found) {
      if (next == expected.end()) return expect(false, call);
      expect(key == next->first && value == next->second, call);
      ++next;
      if (--most == 0) return;
    }
    expect(next == expected.end(), call);
  }

  template <class Index>
  void read(unsigned number, const Index& index, const ModelOf<Index>& model, std::uint64_t place) {
    using Key = typename Index::key_type;
    const Key key = key_at<Index>(place);
    const auto from_key = std::ranges::subrange(model.lower_bound(key), model.end());
    if (number == 0) return expect(index.get(key) == lookup<Index>(model, key), "get");
    if (number == 1) {
      const auto visit = [&](auto value) { expect(model.contains(key) && model.at(key) == value, "read"); };
      expect(index.read(key, visit) == model.contains(key), "read");
      return expect(index.contains(key) == model.contains(key) && !index.contains(beside(key, 1)), "contains");
    }
    if (number == 2) {
      std::array<Key, 5> keys;
      for (std::size_t at = 0; at < keys.size(); ++at) keys[at] = key_at<Index>((place + at * 211) % kKeys);
      const std::vector<typename Index::key_view> views(keys.begin(), keys.end());
      std::array<std::optional<typename Index::mapped_type>, 5> values;
      index.get_many(views, values);
      for (std::size_t at = 0; at < keys.size(); ++at) expect(values[at] == lookup<Index>(model, keys[at]), "get_many");
    }
    if (number == 3) expect_run(index.range_from(key), from_key, 90, "range_from");
    if (number == 4) {
      const auto before = std::ranges::subrange(model.begin(), place % 4 == 0 ? model.end() : model.lower_bound(key));
      expect_run((place % 4 == 0 ? index.all() : index.range(Key(), key)).reversed(), std::views::reverse(before), 90,
                 "reversed");
    }
    if (number == 5) {
      auto next = from_key.begin();
      const std::size_t count = index.scan(key, 70, [&](auto own_key, auto value) {
        expect(next != from_key.end() && own_key == next->first && value == next->second, "scan");
        if (next != from_key.end()) ++next;
      });
      expect(count == 70 || next == from_key.end(), "scan");
      expect(index.size() == model.size(), "size");
    }
    if (number == 6) expect_run(index.at(store_->snapshot()).range_from(key), from_key, 30, "a snapshot");
  }

  template <class Index>
  void write(unsigned number, Index index, ModelOf<Index>& model, std::uint64_t place) {
    const typename Index::key_type key = key_at<Index>(place);
    const auto value = value_for<Index>(place, place % 3 == 0 ? 400 : 30);
    if (number == 0) index.put(key, value);
    if (number == 1) expect(index.update(key, value) == model.contains(key), "update");
    if (number == 0 || (number == 1 && model.contains(key))) model[key] = value;
    if (number == 2) {
      const bool erased = index.erase(key);
      expect(erased == (model.erase(key) != 0), "erase");
    }
    if (number == 3 && model.contains(key)) {
      expect(index.compare_exchange(key, model[key], value), "compare_exchange");
      model[key] = value;
      expect(!index.insert(key, value), "insert");
    }
    if (number == 4) {  // It splits a node.
      typename Index::Batch batch;
      ModelOf<Index> added;
      for (char at = 2; at < 70; ++at) batch.put(beside(key, at), added[beside(key, at)] = value);
      index.apply(batch);
      for (const auto& [own_key, own_value] : added) model[own_key] = own_value;
    }
    if (number == 5) {  // It is not atomic, so a failure leaves the model unknown.
      const bool judged = std::exchange(judges_, false);
      const auto to = key_at<Index>(place + 100);
      const std::size_t before = model.size();
      model.erase(model.lower_bound(key), model.lower_bound(to));
      const std::size_t erased = index.erase_range(key, to);
      judges_ = judged;
      expect(erased == before - model.size(), "erase_range");
    }
    if (number == 6) {
      store_->transact([&](Transaction& transaction) {
        expect(index.in(transaction).get(key) == lookup<Index>(model, key), "a transaction");
        index.in(transaction).put(key, value);
      });
      model[key] = value;
    }
  }

  void query(unsigned number, std::uint64_t id) {
    const Plane plane = store_->rtree<2>("plane");
    if (number == 2) return expect(plane.size() == held_->boxes.size(), "size");
    std::vector<std::uint64_t> found;
    const auto take = [&](const Plane::Entry& entry) {
      expect(entry.box == box_of(entry.id), "a box");
      found.push_back(entry.id);
    };
    if (number == 0) plane.intersecting(box_of(id), take);
    if (number == 1) plane.within({box_of(id).min, box_of(id + 40).max}, take);
    std::ranges::sort(found);
    expect(std::ranges::equal(
               found, std::ranges::subrange(held_->boxes.lower_bound(id), held_->boxes.upper_bound(id + 40 * number))),
           "a window");
    if (number == 1 && held_->boxes.contains(id)) {
      const std::vector<Plane::Entry> nearest = plane.nearest(box_of(id).min, 3);
      expect(nearest.size() == 3 && nearest[0].id == id, "nearest");
    }
  }

  void expect_copy(const fs::path& dir) const {
    const auto copy = open_small<Strings>(dir, {.read_only = true});
    require_sound(copy.check());
    expect(contents(copy) == held_->strings &&
               contents(copy.store().index<std::uint64_t, std::uint64_t>("words")) == held_->words,
           "a copy");
  }

  void read_store(unsigned number) {
    if (number == 0) expect(store_->names() == std::vector<std::string>{"", "plane", "words"}, "names");
    if (number == 1)
      expect(store_->stats().entries == held_->strings.size() + held_->words.size() + held_->boxes.size(), "stats");
    if (number == 2 && store_->check().ok()) {
      expect(
          !error_of([&] { expect(contents(strings()) == held_->strings && contents(words()) == held_->words, "all"); }),
          "check");
    }
    if (number == 3) {
      const Folder copy;
      store_->backup(copy.path());
      if (judges_) expect_copy(copy.path());
    }
  }

  void write_other(unsigned number, std::uint64_t place) {
    const std::uint64_t id = place % kBoxes;
    if (number == 0 && !held_->boxes.contains(kBoxes + id)) {
      store_->rtree<2>("plane").insert(box_of(kBoxes + id), kBoxes + id);
      changed().boxes.insert(kBoxes + id);
    }
    if (number == 1) {
      const bool erased = store_->rtree<2>("plane").erase(box_of(id), id);
      expect(erased == (changed().boxes.erase(id) != 0), "an R-tree's erase");
    }
    if (number == 2) {
      const std::uint64_t old = words().fetch_add(key_at<Words>(place), 3);
      expect(old == std::exchange(changed().words[key_at<Words>(place)], old + 3), "fetch_add");
    }
    if (number == 3) store_->compact();
    if (number == 4) {  // A failure leaves the names unknown.
      const bool judged = std::exchange(judges_, false);
      const bool was_there = store_->drop("words");
      words().bulk_load(held_->words);
      judges_ = judged;
      expect(was_there, "drop");
    }
    if (number >= 5) reopen(number == 6 && place % 2 == 0);  // Salvage is by far the slowest call.
  }

  void reopen(bool with_salvage) {
    static_cast<void>(is_answered([&] { store_->close(); }));
    store_.reset();
    if (with_salvage) {
      const Folder copy;
      static_cast<void>(detail::salvage(dir_, copy.path(), {.environment = sparse_environment()}));
      require_sound(detail::open_store(copy.path(), {.read_only = true}, {}).check());
    }
    open();
  }

  /// Copying the model takes as long as a few calls, so it waits for the first write.
  [[nodiscard]] Holdings& changed() {
    if (!changed_) held_ = &changed_.emplace(*held_);
    return *changed_;
  }

  [[nodiscard]] Strings strings() { return store_->index<std::string, std::string>(""); }
  [[nodiscard]] Words words() { return store_->index<std::uint64_t, std::uint64_t>("words"); }

  fs::path dir_;
  Options options_;
  const Holdings* held_;
  std::optional<Holdings> changed_;
  bool judges_;
  std::optional<Store> store_;
};

bool Caller::Calls::call(unsigned number, std::uint32_t place) {
  place %= kKeys;
  return store_ && is_answered([&] {
           if (number < kFirstOfThePlane) {
             return number % 2 == 0 ? read(number / 2, strings(), held_->strings, place)
                                    : read(number / 2, words(), held_->words, place);
           }
           if (number < kFirstOfTheStore) return query(number - kFirstOfThePlane, place % kBoxes);
           if (number < kFirstWrite) return read_store(number - kFirstOfTheStore);
           if (const unsigned own = number - kFirstWrite; number < kFirstOtherWrite) {
             return own % 2 == 0 ? write(own / 2, strings(), changed().strings, place)
                                 : write(own / 2, words(), changed().words, place);
           }
           write_other(number - kFirstOtherWrite, place);
         });
}

const unsigned Caller::kReads = Calls::kFirstWrite;
const unsigned Caller::kCalls = Calls::kEnd;

Caller::Caller(const fs::path& dir, const Past& past, const Holdings& holdings, bool read_only, bool judges)
    : calls_(std::make_unique<Calls>(dir, past, holdings, read_only, judges)) {}
Caller::~Caller() = default;

bool Caller::call(unsigned number, std::uint32_t place) { return calls_->call(number, place); }
double Caller::readable_share() { return calls_->readable_share(); }

}  // namespace pmtree::testing
