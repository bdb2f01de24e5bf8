#pragma once

#include <limits>
#include <memory>
#include <string>

#include "engines/checked_worker.hpp"
#include "engines/store.hpp"
#include "engines/values.hpp"

namespace ycsb {

/// Makes a `Store` of an engine, which opens from a config and a plan, and has `used_bytes()`, `sync_and_close()` and
/// a `Session` as `CheckedWorker` describes.
template <template <class, class> class Engine, class Key, class Value>
class CheckedStore final : public Store {
 public:
  CheckedStore(const StoreConfig& config, const Plan& plan) : engine_(config, plan), plan_(plan) {}

  std::unique_ptr<Worker> worker(const Phase& phase, const Lane& lane) override {
    return std::make_unique<CheckedWorker<Session, Key, Value>>(engine_, plan_, phase, lane);
  }

  void audit(const Contents& expected) override {
    Values<Value> values(plan_.value_bytes);
    Contents found;
    Owned<Key> previous{};
    Session session(engine_, Sharing{});
    session.scan(Key{}, std::numeric_limits<std::size_t>::max(), [&](Key key, Value value) {
      if (found.records++ > 0 && key <= previous) wrong_result("the records are out of order", key);
      previous = key;
      const std::uint64_t version = values.word_in(value) & kVersionMask;
      if (value != values.make(tag_of(key) | version)) wrong_result("a record holds the wrong value", key);
      found.tag_sum += tag_of(key);
      found.version_sum += version;
    });
    if (found.records != expected.records) {
      throw WrongResult("the store holds " + std::to_string(found.records) + " records instead of " +
                        std::to_string(expected.records));
    }
    if (found.tag_sum != expected.tag_sum) throw WrongResult("the store holds keys that were never written");
    if (plan_.threads == 1 && found.version_sum != expected.version_sum) throw WrongResult("the store lost an update");
  }

  std::uint64_t used_bytes() override { return engine_.used_bytes(); }
  void sync_and_close() override { engine_.sync_and_close(); }

 private:
  using Session = typename Engine<Key, Value>::Session;

  Engine<Key, Value> engine_;
  const Plan& plan_;
};

/// Opens `Engine` with the types that the plan calls for.
template <template <class, class> class Engine>
std::unique_ptr<Store> open_checked(const StoreConfig& config, const Plan& plan) {
  const auto with_key = [&]<class Key>(Key /*type*/) -> std::unique_ptr<Store> {
    if (plan.value_bytes == sizeof(std::uint64_t)) {
      return std::make_unique<CheckedStore<Engine, Key, std::uint64_t>>(config, plan);
    }
    return std::make_unique<CheckedStore<Engine, Key, std::string_view>>(config, plan);
  };
  return plan.keys == KeyType::integer ? with_key(std::uint64_t{}) : with_key(std::string_view{});
}

}  // namespace ycsb
