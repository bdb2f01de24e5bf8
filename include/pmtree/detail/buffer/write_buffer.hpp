// LodgeTree's write buffer: writes go to a log and to small DRAM buffers on key ranges, and reach the tree in bulk.
//
// A key's value is its buffered write if it has one, and otherwise the tree's. While the buffer is on, the drainer is
// the tree's only writer, but for the writes that the buffer declines: those wait until it is empty and then go alone.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "pmtree/detail/buffer/drainer.hpp"
#include "pmtree/detail/data/layout.hpp"

namespace pmtree::detail {

/// Throws if the options that concern the buffer make no sense.
void check_buffer_options(const std::filesystem::path& dir, const Options& options);

template <NodeLayout Layout>
class WriteBuffer {
 public:
  using LookupKey = typename Layout::LookupKey;

  WriteBuffer(Tree<Layout>& tree, const Options& options);
  ~WriteBuffer();

  /// Drains everything and removes the log.
  void close();

  [[nodiscard]] const KeyFilter& filter() const noexcept { return filter_; }

  /// Nothing if the key is not buffered; otherwise whether it is present, with its value in `value` unless that is
  /// null.
  [[nodiscard]] std::optional<bool> get(const LookupKey& lookup, typename Layout::OwnedValue* value);

  /// Applies a batch in ascending order, if `condition` holds for its first write, and returns whether it did. Returns
  /// nothing, having done nothing, if the batch is too large for the log or the tree might lack room for it.
  [[nodiscard]] std::optional<bool> write(Participant& self, std::span<const Write<Layout>> writes,
                                          const Condition<Layout>& condition);

  /// Makes every completed write durable.
  void sync();

  /// While one exists the buffer is empty, and its holder may write to the tree. Writers must be paused.
  class Bypass {
   public:
    explicit Bypass(WriteBuffer& buffer);
    Bypass(const Bypass&) = delete;
    Bypass& operator=(const Bypass&) = delete;
    ~Bypass() { ++buffer_.bypasses_; }

   private:
    WriteBuffer& buffer_;
    std::lock_guard<std::mutex> no_drain_;
  };

  void report(Stats& stats) const;

  // For scans.

  [[nodiscard]] RangeTable& ranges() noexcept { return ranges_; }
  /// Odd during a bypass.
  [[nodiscard]] std::uint64_t bypasses() const noexcept { return bypasses_.load(); }
  /// In `sync` a write enters its buffer before its sync, so that writers to one range can share that. Whoever has seen
  /// a buffered write calls this before acting on it.
  void await_promise(Sequence sequence);

  /// One step of a sweep, as the background thread would take it.
  void drain_step();

 private:
  struct Planned;
  /// `sequence` is the newest write that the outcome depends on.
  struct Attempt {
    enum : std::uint8_t { written, refused, log_full } outcome;
    Sequence sequence;
  };

  [[nodiscard]] bool start_log();
  [[nodiscard]] bool secure_tree_room(std::span<const Change> changes);
  [[nodiscard]] Attempt attempt(Participant& self, std::span<Planned> plan, std::span<const Change> changes,
                                const Condition<Layout>& condition);
  [[nodiscard]] bool look_up(Participant& self, Planned& planned, std::string_view key,
                             const Condition<Layout>& condition);
  /// How full the buffers or the log are, whichever is the fuller, in 64ths.
  [[nodiscard]] std::uint64_t pressure() const noexcept;
  void make_room(bool log_full);
  void run(const std::stop_token& stop) noexcept;

  Tree<Layout>& tree_;
  Storage& storage_;
  const std::uint64_t memory_budget_;
  const std::chrono::milliseconds sync_interval_;
  std::atomic<std::uint64_t> log_bytes_;  // 0 if there is no room for a log.
  KeyFilter filter_;
  RangeTable ranges_;

  std::mutex draining_;  // Also guards the start of the log.
  std::atomic<bool> started_ = false;
  std::optional<WriteLog> log_;
  std::optional<Drainer<Layout>> drainer_;
  std::atomic<std::uint64_t> bypasses_ = 0;

  std::atomic<bool> sweep_wanted_ = false;
  std::mutex sleeping_;
  std::condition_variable_any woken_;
  std::jthread thread_;
};

}  // namespace pmtree::detail
