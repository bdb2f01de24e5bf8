#include "damage/specimens.hpp"

#include <bit>
#include <stdexcept>

#include "pmtree/detail/engine/any_rtree.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "storage/samples.hpp"
#include "store/any_store.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using detail::AnyRTree;

constexpr std::uint64_t kWrites = 3000;

/// Unlike `process`, this leaves a killed store that opens after a reboot, or on another machine.
Options durable() { return {.durability = Durability::sync, .write_buffer = false}; }

std::string bytes_of(AnyRTree::Record record) {
  return {reinterpret_cast<const char*>(record.data()), record.size_bytes()};
}

template <class Store>
void finish(Store& store, const Specimen& specimen, const fs::path& from, const fs::path& to) {
  if (specimen.end == Specimen::closed) store.close();
  fs::copy(from, to);
}

template <class Store>
void write_mix(Store& index, ModelOf<Store>& model, std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t step = first; step < end; ++step) {
    const std::uint64_t number = step * 1777 % kWrites * 1000;
    auto key = key_for<Store>(number);
    if constexpr (std::is_same_v<Store, Strings>) key.append(step % 101 == 0 ? 400 : step % 5, 'k');
    const auto value = value_for<Store>(number, step % 1500 == 700 ? 140'000 : step % 50 == 0 ? 900 : step % 30);
    index.put(key, value);
    model[key] = value;
    if (step % 5 == 1) model.erase(key), index.erase(key);
  }
}

template <class Store>
Records build_index(const Specimen& specimen, const fs::path& scratch, const fs::path& dir) {
  detail::Environment lagging = small_environment();
  lagging.help_updater = false;
  auto index = open_small<Store>(scratch, durable(), lagging);
  ModelOf<Store> model;
  write_mix(index, model, 0, 100);
  if (specimen.two_pools) index.put({}, value_for<Store>(0, 3 * kMiB));
  write_mix(index, model, 100, kWrites * 3 / 4);
  if (specimen.two_pools) index.erase({});
  detail::engine_of(index).tree().forest().updater().catch_up();
  write_mix(index, model, kWrites * 3 / 4, kWrites);
  index.erase_range(key_for<Store>(500'000), key_for<Store>(800'000));
  model.erase(model.lower_bound(key_for<Store>(500'000)), model.lower_bound(key_for<Store>(800'000)));
  if (index.stats().updater_lag == 0) throw std::logic_error("the specimen has no SMO log pending");
  if (specimen.end == Specimen::killed_with_log) {
    index.close();
    index = open_small<Store>(scratch, {.durability = Durability::sync, .write_buffer_bytes = 2 * kMiB}, lagging);
    for (std::uint64_t step = 0; step < 300; ++step) {
      const auto present = std::next(model.begin(), static_cast<std::ptrdiff_t>(step * 5));
      index.erase(present->first);
      model.erase(present);
      fill(index, model, step * 9001 + 1, step * 9001 + 2, step % 100 == 0 ? 900 : 20);
    }
  }
  finish(index, specimen, scratch, dir);

  if constexpr (std::is_same_v<Store, Words>) {
    Records records;
    for (const auto& [key, value] : model) records.emplace(detail::WordBytes(key).first(8), bytes_of({&value, 1}));
    return records;
  } else {
    return model;
  }
}

Records build_rtree(const Specimen& specimen, const fs::path& scratch, const fs::path& dir) {
  AnyRTree tree(scratch, {2, detail::spatial::Number::floating, 64}, durable(), small_environment());
  const auto entry = [](std::uint64_t id) {
    const auto bits = [](std::uint64_t number) { return std::bit_cast<std::uint64_t>(static_cast<double>(number)); };
    const std::uint64_t x = 1 + id * 37 % 1000;
    const std::uint64_t y = 1 + id * 91 % 997;
    return std::array{bits(x), bits(y), bits(x + id % 7), bits(y + id % 3), id};
  };
  Records records;
  for (std::uint64_t id = 0; id < kWrites / 2; ++id) tree.insert(entry(id).data());
  for (std::uint64_t id = 0; id < kWrites / 2; ++id) {
    if (id % 3 != 0 || !tree.erase(entry(id).data())) records[bytes_of(entry(id))];
  }
  finish(tree, specimen, scratch, dir);
  return records;
}

/// Copies the store once, at the end of the atomic update that follows a given number of others.
struct Camera final : detail::Probe {
  fs::path from;
  fs::path to;
  std::optional<unsigned> updates_left;

  void reached(detail::Moment moment) override {
    if (moment == detail::Moment::committed && updates_left && (*updates_left)-- == 0) fs::copy(from, to);
  }
};

Records build_many(const Specimen& specimen, const fs::path& scratch, const fs::path& dir) {
  Camera camera;
  camera.from = scratch;
  camera.to = dir;
  detail::Environment environment = small_environment(&camera);
  environment.help_updater = false;
  environment.free_step_words = 4;
  Store store = detail::open_store(scratch, {.durability = Durability::sync, .write_buffer_bytes = kMiB}, environment);
  Records records;
  for (const char* const name : {"words", "strings", "rtree", "s_dropped"})
    carry_out(store, records, puts_of(name, 0, 400));
  carry_out(store, records, {creation_of(std::string(255, 's')), put_of("s_dropped", 399, 1, 140'000)});
  if (!store.check().ok()) throw std::logic_error("the specimen is unsound");
  if (specimen.end == Specimen::killed) camera.updates_left = 2;  // The mark, and two steps of the freeing.
  drop(store, records, "s_dropped");
  if (specimen.end == Specimen::killed) return records;
  // A log gets each kind of record: those of both node layouts, an R-tree's, and two that point to large values.
  carry_out(store, records,
            {put_of("strings", 450, 3, 9000), put_of("strings", 451, 3, 8192), put_of("rtree", 400, 3),
             erase_of("rtree", 7)});
  for (const char* const name : {"words", "strings"}) carry_out(store, records, puts_of(name, 350, 450, 3));
  finish(store, specimen, scratch, dir);
  return records;
}

}  // namespace

std::vector<Specimen> all_specimens() {
  std::vector<Specimen> all(kSpecimens.begin(), kSpecimens.end());
  all.insert(all.end(), kStoreSpecimens.begin(), kStoreSpecimens.end());
  return all;
}

Records Specimen::build(const fs::path& dir) const {
  const Folder scratch;
  return (kind == many    ? build_many
          : kind == rtree ? build_rtree
          : kind == words ? build_index<Words>
                          : build_index<Strings>)(*this, scratch.path(), dir);
}

Findings inspect(const fs::path& dir) {
  const Options options = {.create_if_missing = false};
  Findings findings;
  try {
    Store store = Store::open(dir, options);
    findings.problems = store.check().problems;
    if (findings.problems.empty()) findings.records = contents_of(store);
    store.close();
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    findings.problems.emplace_back(error.what());
  }
  return findings;
}

}  // namespace pmtree::testing
