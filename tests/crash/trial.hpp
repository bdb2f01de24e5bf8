// One run of an index under the simulator: its writes go through the ledger, and each image is judged against that.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "crash/subject.hpp"

namespace pmtree::testing {

struct TrialPlan {
  Layout layout = Layout::words;
  Durability mode = Durability::adr;
  CrashPlan crashes = {};
  bool from_nothing = false;      ///< The store is created under the simulator.
  bool buffers_in_sync = false;   ///< That mode has the write buffer, and so a new store has a log.
  bool changes_node = false;      ///< Its creator moves to another NUMA node as soon as it has made the first pool.
  bool changes_mode = false;      ///< Images are reopened in any mode.
  bool divides_replay = false;    ///< Even the shortest.
  bool uses_lane_groups = false;  ///< Every thread, as if it ran on another NUMA node.
  bool retires_in_steps = false;  ///< A replay takes an atomic update for each entry that frees a block.
  std::uint64_t max_bytes = 0;
  unsigned numa_dirs = 0;
};

/// Keys are named by numbers, in the same order. Every value is new.
class Trial {
 public:
  explicit Trial(const TrialPlan& plan);

  [[nodiscard]] bool packed() const noexcept { return plan_.layout == Layout::packed; }
  [[nodiscard]] Durability mode() const noexcept { return plan_.mode; }
  [[nodiscard]] Simulator& simulator() noexcept { return simulator_; }
  [[nodiscard]] Subject& index() noexcept { return *index_; }
  [[nodiscard]] Ledger& ledger() noexcept { return ledger_; }
  [[nodiscard]] Random& random() noexcept { return random_; }

  [[nodiscard]] std::string key(std::uint64_t number) const;
  [[nodiscard]] std::string value();
  /// Puts of `count` keys from `first` on, `step` apart.
  [[nodiscard]] std::vector<Change> puts(std::uint64_t first, std::size_t count, std::uint64_t step = 1);

  void put(std::uint64_t number) { write({key(number), value()}); }
  void erase(std::uint64_t number) { write({key(number), {}}); }
  /// By any of the calls that have this effect. Threads may write at once, to keys of their own.
  void write(const Change& change, unsigned writer = 0);
  void erase_range(std::uint64_t from, std::uint64_t to);
  void apply(const std::vector<Change>& batch, unsigned writer = 0);
  void bulk_load(const std::vector<Change>& ascending);
  void catch_up();
  void reopen(Durability mode);
  void reopen() { reopen(plan_.mode); }
  /// Fails the write or sync that follows `operations` others, which `steps` must reach. The process may die with the
  /// store still open, or after it has closed it; otherwise it opens the store again and goes on.
  void with_failure(unsigned operations, const std::function<void()>& steps);
  /// From the next open on.
  void use_numa_dirs(unsigned count) noexcept { plan_.numa_dirs = count; }

  /// Runs `steps` with only this share of the crash points.
  void sampled(double share, const std::function<void()>& steps);
  void quietly(const std::function<void()>& steps) { sampled(0, steps); }
  /// Quietly, and up to date in the search layer.
  void fill(std::uint64_t first, std::size_t count, std::uint64_t step = 1);

 private:
  void perform(std::vector<Change> changes, Ledger::Survives survives, unsigned writer,
               const std::function<void()>& operation);
  void boot(Durability mode);
  [[nodiscard]] std::unique_ptr<Subject> open(Machine machine, std::uint64_t max_bytes) const;
  void require_refusal_without_marker(Machine machine) const;
  void verify(Image& image, Ledger ledger, bool closed) const;

  class MovingThread final : public detail::Topology {
   public:
    [[nodiscard]] unsigned node_count() const noexcept override { return 2; }
    [[nodiscard]] unsigned current_node() const noexcept override { return std::exchange(node_, 1); }

   private:
    mutable unsigned node_ = 0;
  };

  TrialPlan plan_;
  MovingThread moving_thread_;
  Random random_;
  std::uint64_t calls_ = 0;
  bool closed_ = false;
  detail::Generation generation_ = 0;  // Of the last open that has returned.
  Ledger ledger_;
  Simulator simulator_;
  std::unique_ptr<Subject> index_;
};

}  // namespace pmtree::testing
