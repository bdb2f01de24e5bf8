#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "engines/store.hpp"
#include "plan/plan.hpp"
#include "run/latency.hpp"
#include "run/progress.hpp"

namespace ycsb {

using Clock = std::chrono::steady_clock;

/// One phase, on one engine, once.
struct Measurement {
  double seconds = 0;        ///< Includes `close_seconds`.
  double close_seconds = 0;  ///< The final sync and close, where they count.
  Latency latency;
  std::array<Latency, kKinds> latency_by_kind;
  std::uint64_t disk_bytes = 0;  ///< Allocated to the store's files.
  std::uint64_t used_bytes = 0;  ///< By the engine's own account.
  std::uint64_t scan_digest = 0;
};

/// Runs each lane on a thread of its own, and reads the clock around one call in `sample_every`.
Measurement run_phase(Store& store, const Phase& phase, std::size_t sample_every, const Progress& progress);

}  // namespace ycsb
