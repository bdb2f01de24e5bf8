#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <pmtree/options.hpp>
#include <stdexcept>

#include "plan/plan.hpp"

namespace ycsb {

/// An engine answered, but not as the plan expected.
class WrongResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs one lane. A virtual call covers a stretch of operations, within which the engine's code is inlined.
class Worker {
 public:
  virtual ~Worker() = default;

  /// Runs and checks the operations in [first, stop), and returns the next. Only a batch of reads runs past `stop`.
  virtual const Operation* run(const Operation* first, const Operation* stop) = 0;

  /// A hash of all that the scans returned, in order.
  [[nodiscard]] virtual std::uint64_t scan_digest() const = 0;
};

/// An open store of any engine, with any key and value types.
class Store {
 public:
  virtual ~Store() = default;

  /// A worker may be handed to another thread. It must end before the store does.
  virtual std::unique_ptr<Worker> worker(const Phase& phase, const Lane& lane) = 0;

  /// Reads every byte of every record, and throws `WrongResult` unless they add up to `expected`.
  virtual void audit(const Contents& expected) = 0;

  virtual std::uint64_t used_bytes() = 0;
  virtual void sync_and_close() = 0;
};

struct StoreConfig {
  std::filesystem::path dir;
  pmtree::Durability durability = pmtree::Durability::process;  ///< Never `automatic`.
  std::optional<bool> write_buffer = {};
};

/// Whether the mode's promise rests on syncing files.
inline bool syncs_files(pmtree::Durability durability) {
  return durability == pmtree::Durability::sync || durability == pmtree::Durability::deferred;
}

}  // namespace ycsb
