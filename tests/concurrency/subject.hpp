// An index of numbers in any of the shapes that a record can have, so that each test is compiled once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "concurrency/history.hpp"
#include "pmtree/detail/system/environment.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"

namespace pmtree::testing {

enum class Shape : std::uint8_t {
  words,
  packed,    ///< Short strings of many lengths.
  overflow,  ///< Strings on both sides of the length at which keys and values leave their node.
};

/// As Index, with `kAbsent` for no value. A string whose bytes are not those of any number throws.
class Subject {
 public:
  using Number = std::uint64_t;
  using Entry = std::pair<Number, Number>;

  class Cursor {
   public:
    virtual ~Cursor() = default;
    virtual void seek(Number key, bool forward) = 0;
    virtual void move(bool forward) = 0;
    [[nodiscard]] virtual std::optional<Entry> entry() const = 0;
  };

  [[nodiscard]] static std::unique_ptr<Subject> open(Shape shape, const std::filesystem::path& dir,
                                                     const Options& options, const detail::Environment& environment);
  virtual ~Subject() = default;

  [[nodiscard]] virtual Number get(Number key) = 0;
  [[nodiscard]] virtual bool contains(Number key) = 0;
  [[nodiscard]] virtual std::vector<Number> get_many(std::span<const Number> keys) = 0;
  virtual void put(Number key, Number value) = 0;
  virtual bool insert(Number key, Number value) = 0;
  virtual bool update(Number key, Number value) = 0;
  virtual bool erase(Number key) = 0;
  virtual bool compare_exchange(Number key, Number expected, Number desired) = 0;
  virtual void erase_range(Number from, Number to) = 0;
  virtual void apply(std::span<const Entry> writes) = 0;
  virtual void bulk_load(std::span<const Entry> entries) = 0;
  [[nodiscard]] virtual std::vector<Entry> scan(Number from, std::size_t limit) = 0;
  [[nodiscard]] virtual std::unique_ptr<Cursor> cursor() = 0;

  [[nodiscard]] virtual std::uint64_t size() = 0;
  virtual void backup(const std::filesystem::path& new_dir) = 0;
  [[nodiscard]] virtual Stats stats() = 0;
  [[nodiscard]] virtual CheckReport check() = 0;

  /// As the updater's thread would, where there is none. Returns whether any node had filled.
  virtual bool split_early() = 0;
};

}  // namespace pmtree::testing
