// An Index of either layout behind one interface, so that scenarios are written and compiled once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmtree/detail/storage/storage.hpp"
#include "support/crash_simulator.hpp"
#include "support/ledger.hpp"

namespace pmtree::testing {

enum class Layout : std::uint8_t {
  words,   ///< Keys and values are `big_endian` numbers.
  packed,  ///< They are any strings.
};

[[nodiscard]] std::string big_endian(std::uint64_t number);

/// The files of a new, closed index. No simulator may exist at the first call.
[[nodiscard]] const Files& empty_store(Layout layout);

class Subject {
 public:
  [[nodiscard]] static std::unique_ptr<Subject> open(Layout layout, const Machine& machine);
  virtual ~Subject() = default;

  virtual void put(const std::string& key, const std::string& value) = 0;
  virtual bool insert(const std::string& key, const std::string& value) = 0;
  virtual bool update(const std::string& key, const std::string& value) = 0;
  virtual bool erase(const std::string& key) = 0;
  virtual bool compare_exchange(const std::string& key, const std::string& expected, const std::string& desired) = 0;
  virtual std::size_t erase_range(const std::string& from, const std::string& to) = 0;
  virtual void apply(const std::vector<Change>& batch) = 0;
  virtual void bulk_load(const std::vector<Change>& ascending) = 0;
  virtual void sync() = 0;
  virtual void close() = 0;
  [[nodiscard]] virtual bool is_open() const = 0;

  [[nodiscard]] virtual std::optional<std::string> get(const std::string& key) const = 0;
  /// By a scan, which must ascend.
  [[nodiscard]] virtual Contents contents() const = 0;
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  [[nodiscard]] virtual Stats stats() const = 0;
  [[nodiscard]] virtual CheckReport check() const = 0;

  /// Replays the SMO logs.
  virtual void catch_up() = 0;
  /// Splits the nodes that single writes have filled.
  virtual void split_early() = 0;
  /// The write buffer must be on.
  virtual void drain_step() = 0;
  [[nodiscard]] virtual detail::Storage& storage() = 0;
  /// Takes every free block that the data layer could use, in memory only.
  void exhaust_pools();
};

}  // namespace pmtree::testing
