#include "steps.hpp"

#include "ycsb/engines/store.hpp"
#include "ycsb/input/text.hpp"

namespace disk {

void put_each(Store& store, Keys keys, const Values& values, Stopwatch& watch) {
  for (const Key& key : keys) {
    store.put(key.view(), values.of(key.view()));
    watch.lap();
  }
}

void put_in_batches(Store& store, Keys keys, const Values& values, Order order, Stopwatch& watch) {
  const std::size_t most = std::clamp<std::size_t>((std::size_t{4} << 20) / values.bytes(), 1, 1000);
  for (std::size_t first = 0; first < keys.size(); first += most) {
    store.put_batch(keys.subspan(first, std::min(most, keys.size() - first)), values, order);
    watch.lap();
  }
}

void finish_writing(const Trial& trial, const std::string& row, Store& store, std::size_t count,
                    const Stopwatch& watch) {
  store.sync_and_close();
  const double seconds = watch.elapsed();
  trial.report_rate(row, count, seconds);
  trial.report(row + "/worst", watch.longest_lap(), Unit::seconds);
  trial.report(row + "/close", 1 - watch.lapped() / seconds, Unit::share);
}

void expect_get(Store& store, std::string_view key, const Values& values) {
  if (store.get(key) != values.of(key)) throw ycsb::WrongResult("a wrong value, or none, under " + ycsb::quote(key));
}

void audit(Store& store, std::size_t count, const Values& values) {
  Checker checker(values, Checker::Depth::whole);
  store.scan({}, kAllSteps, checker);
  checker.expect_seen(count);
}

}  // namespace disk
