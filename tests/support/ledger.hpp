// The model against which a crash image is judged: the writes that have returned, and those in flight.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace pmtree::testing {

/// Any structure's entries, in an encoding of the test's choice.
using Contents = std::map<std::string, std::string>;

struct Change {
  std::string key;
  std::optional<std::string> value;  ///< None: erased.
};

class Ledger {
 public:
  /// What a crash may leave of an operation.
  enum class Survives : std::uint8_t { all_or_nothing, any_prefix };

  explicit Ledger(Contents contents = {}) : done_(std::move(contents)) {}

  /// Each writer has at most one operation in flight. No key appears twice among all that are.
  void begin(std::vector<Change> changes, Survives survives = Survives::all_or_nothing, unsigned writer = 0);
  void end(unsigned writer = 0);
  /// For an operation that threw, and so has changed nothing.
  void cancel(unsigned writer = 0) { flights_.erase(writer); }

  /// What the operations that have returned have left.
  [[nodiscard]] const Contents& done() const noexcept { return done_; }
  [[nodiscard]] bool holds(const Change& change) const;
  [[nodiscard]] std::vector<std::string> keys_in_flight() const;
  [[nodiscard]] unsigned idle_writer() const noexcept { return flights_.empty() ? 0 : flights_.rbegin()->first + 1; }
  /// Counts the operations begun.
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }

  /// A reader has found `seen`. If that is the work of an operation in flight, it may no longer be lost.
  void witness(const Change& seen);

  /// Throws unless a crash may leave `found`, which from then on is all that is allowed.
  void settle(const Contents& found);

 private:
  struct Flight {
    std::vector<Change> changes;
    Survives survives;
    std::size_t witnessed = 0;  // This many changes must survive.
  };

  void apply(const Change& change);

  Contents done_;
  std::map<unsigned, Flight> flights_;
  std::uint64_t serial_ = 0;
};

}  // namespace pmtree::testing
