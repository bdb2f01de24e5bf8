#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "engines/store.hpp"
#include "engines/values.hpp"
#include "input/text.hpp"

namespace ycsb {

/// What a session may assume about the other sessions of its phase.
struct Sharing {
  bool other_writers = false;  ///< Another thread may be writing.
};

template <class Key>
[[noreturn, gnu::cold, gnu::noinline]] void wrong_result(const char* what, Key key) {
  if constexpr (kIsInteger<Key>) {
    throw WrongResult(what + (", at key " + std::to_string(key)));
  } else {
    throw WrongResult(what + (", at key " + quote(key)));
  }
}

/// The timed loop. `Session` is one thread's access to an engine:
///
///   void get(Key, see);                          calls see(Value) if the key is present
///   void get_many(span<const Key>, see);         optional; calls see(index, Value) for the keys that are present
///   bool insert(Key, Value);                     false if the key was present
///   void put(Key, Value);
///   void scan(Key from, size_t limit, visit);    calls visit(Key, Value)
template <class Session, class Key, class Value>
class alignas(128) CheckedWorker final : public Worker {
 public:
  template <class Engine>
  CheckedWorker(Engine& engine, const Plan& plan, const Phase& phase, const Lane& lane)
      : session_(engine, Sharing{phase.writes && plan.threads > 1}),
        values_(plan.value_bytes),
        phase_(phase),
        text_(lane.text.data()),
        end_(lane.operations.data() + lane.operations.size()),
        checked_bits_(plan.threads == 1 ? ~std::uint64_t{0} : kTagMask),
        batch_keys_(phase.reads.batch),
        batch_words_(phase.reads.batch) {}

  const Operation* run(const Operation* op, const Operation* stop) override {
    while (op < stop) {
      switch (op->kind) {
        case Kind::read:
          op = read_some(op, stop);
          break;
        case Kind::read_modify_write:
          read_each<false>(op, op + 1);
          [[fallthrough]];
        case Kind::update:
          session_.put(key_of(*op), next_value(*op));
          ++op;
          break;
        case Kind::insert:
          if (!session_.insert(key_of(*op), next_value(*op))) wrong_result("an insert found its key", key_of(*op));
          ++op;
          break;
        case Kind::scan:
          scan(*op++);
          break;
      }
    }
    return op;
  }

  [[nodiscard]] std::uint64_t scan_digest() const override { return digest_; }

 private:
  /// Comparing and keeping each string key would cost about as much as scanning it.
  static constexpr std::uint64_t kStringScansPerOrderCheck = 32;

  [[nodiscard]] Key key_of(const Operation& op, std::uint64_t offset = 0) const {
    if constexpr (kIsInteger<Key>) {
      return op.key + offset;
    } else {
      return {text_ + op.key + offset, op.key_size};
    }
  }

  Value next_value(const Operation& op) { return values_.make(tag_of(key_of(op)) | next_version(op.version)); }

  void check_read(const Operation& op, std::uint64_t word) const {
    const std::uint64_t expected = op.version == 0 ? 0 : tag_of(key_of(op)) | op.version;
    if (((word ^ expected) & checked_bits_) != 0) [[unlikely]] {
      wrong_result(word == 0 ? "a read missed" : "a read returned the wrong value", key_of(op));
    }
  }

  const Operation* read_some(const Operation* op, const Operation* stop) {
    if (batch_keys_.size() > 1) return read_batch(op);
    return phase_.reads.dependent ? read_each<true>(op, stop) : read_each<false>(op, stop);
  }

  /// Reads up to the next other kind of operation. The loop is short so that the CPU can overlap successive lookups,
  /// unless `kDependent` forbids that by adding to each key a zero that is computed from the last result.
  template <bool kDependent>
  [[gnu::noinline]] const Operation* read_each(const Operation* op, const Operation* stop) {
    const std::uint64_t zero = kDependent ? opaque_zero_ : 0;
    std::uint64_t word = 0;
    do {
      const Key key = key_of(*op, word & zero);
      word = 0;
      session_.get(key, [&](Value value) { word = values_.word_in(value); });
      check_read(*op, word);
      ++op;
    } while (op < stop && op->kind == Kind::read);
    return op;
  }

  [[gnu::noinline]] const Operation* read_batch(const Operation* op) {
    const std::size_t most = std::min(batch_keys_.size(), static_cast<std::size_t>(end_ - op));
    std::size_t count = 0;
    for (; count < most && op[count].kind == Kind::read; ++count) {
      batch_keys_[count] = key_of(op[count]);
      batch_words_[count] = 0;
    }
    const std::span<const Key> keys(batch_keys_.data(), count);
    const auto see = [this](std::size_t i, Value value) { batch_words_[i] = values_.word_in(value); };
    if constexpr (requires { session_.get_many(keys, see); }) {
      session_.get_many(keys, see);
    } else {
      for (std::size_t i = 0; i < count; ++i) session_.get(keys[i], [&](Value value) { see(i, value); });
    }
    for (std::size_t i = 0; i < count; ++i) check_read(op[i], batch_words_[i]);
    return op + count;
  }

  [[gnu::noinline]] void scan(const Operation& op) {
    const Key from = key_of(op);
    const bool check_order = kIsInteger<Key> || scans_++ % kStringScansPerOrderCheck == 0;
    Owned<Key> previous{};
    std::uint64_t digest = digest_;
    std::uint64_t word = 0;
    std::size_t count = 0;
    session_.scan(from, op.scan_length, [&](Key key, Value value) {
      if (count++ == 0) [[unlikely]] {
        if (op.version == 0 ? key <= from : key != from) wrong_result("a scan began in the wrong place", from);
      } else if (check_order && key <= previous) [[unlikely]] {
        wrong_result("a scan is out of order", key);
      }
      if (check_order) previous = key;
      word = values_.word_in(value);
      if ((word & kTagMask) != tag_of(key)) [[unlikely]] {
        wrong_result("a scan returned the wrong value", key);
      }
      digest = digest * 3 + word;
    });
    digest_ = digest;
    if (count == op.scan_length) return;
    const bool reached_end =
        count == 0 ? op.version == 0 : std::ranges::binary_search(phase_.last_tags, word & kTagMask);
    if (count > op.scan_length || !reached_end) wrong_result("a scan returned the wrong number of records", from);
  }

  Session session_;
  Values<Value> values_;
  const Phase& phase_;
  const char* text_;
  const Operation* end_;
  std::uint64_t checked_bits_;  ///< Threads race to update a key, so with several its version is unknown.
  volatile std::uint64_t opaque_zero_ = 0;
  std::uint64_t scans_ = 0;
  std::uint64_t digest_ = 0;
  std::vector<Key> batch_keys_;
  std::vector<std::uint64_t> batch_words_;
};

}  // namespace ycsb
