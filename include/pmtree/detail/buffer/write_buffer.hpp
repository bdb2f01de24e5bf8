// LodgeTree's write buffer: writes go to a log and to small DRAM buffers on key ranges, and reach the trees in bulk. A
// store has one log, one budget and one thread for all its indexes.
//
// A key's value is its buffered write if it has one, and otherwise the tree's. While the buffer is on, the drainer is
// the indexes' only writer, but for the writes that the buffer declines: those wait until it is empty and then go
// alone.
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
#include "pmtree/detail/buffer/write_plan.hpp"

namespace pmtree::detail {

/// Throws if the options that concern the buffer make no sense.
void check_buffer_options(const std::filesystem::path& dir, const Options& options);

class WriteBuffer {
 public:
  using ByteCondition = BasicCondition<std::string_view>;

  WriteBuffer(Forest& forest, const Options& options);

  /// Ends the background thread.
  void stop() noexcept { thread_ = {}; }
  /// Drains everything and removes the log.
  void close();

  [[nodiscard]] const KeyFilter& filter() const noexcept { return filter_; }
  [[nodiscard]] BufferTotals& totals() noexcept { return totals_; }
  /// An index joins these before its first write, and leaves only during a Bypass.
  [[nodiscard]] IndexBuffers& indexes() noexcept { return indexes_; }

  /// Nothing if the key is not buffered; otherwise whether it is present, with its value in `value` unless that is
  /// null.
  template <NodeLayout Layout>
  [[nodiscard]] std::optional<bool> get(IndexBuffer& index, const typename Layout::LookupKey& lookup,
                                        typename Layout::OwnedValue* value);

  /// Applies a batch that is not empty, if `condition` holds for its first write, and returns whether it did. Returns
  /// nothing, having done nothing, if the batch is too large for the log or the trees might lack room for it.
  [[nodiscard]] std::optional<bool> write(Participant& self, WritePlan& plan, const ByteCondition& condition);

  /// Prepares for a small change to a tree that is not buffered, and says whether it may go ahead without a Bypass. It
  /// must not take the room that buffered writes count on, nor be durable before them.
  [[nodiscard]] bool make_way();

  /// Makes every completed write durable.
  void sync();

  /// While one exists the buffer is empty, and its holder may write to the trees. Writers must be paused.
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

  /// Odd during a bypass.
  [[nodiscard]] std::uint64_t bypasses() const noexcept { return bypasses_.load(); }
  /// In `sync` a write enters its buffer before its sync, so that writers to one range can share that. Whoever has seen
  /// a buffered write calls this before acting on it.
  void await_promise(Sequence sequence);

  /// One step of a sweep, as the background thread would take it.
  void drain_step();

 private:
  /// `sequence` is the newest write that the outcome depends on.
  struct Attempt {
    enum : std::uint8_t { written, refused, log_full } outcome;
    Sequence sequence;
  };

  [[nodiscard]] bool start_log();
  [[nodiscard]] bool secure_tree_room(std::uint64_t node_bytes, std::span<const Change> changes);
  [[nodiscard]] Attempt attempt(Participant& self, WritePlan& plan, const ByteCondition& condition);
  [[nodiscard]] bool look_up(Participant& self, WritePlan::Step& step, std::string_view key,
                             const ByteCondition& condition);
  /// How full the buffers or the log are, whichever is the fuller, in 64ths.
  [[nodiscard]] std::uint64_t pressure() const noexcept;
  void make_room(bool log_full);
  void run(const std::stop_token& stop) noexcept;

  Forest& forest_;
  Storage& storage_;
  const std::uint64_t memory_budget_;
  const std::chrono::milliseconds sync_interval_;
  std::atomic<std::uint64_t> log_bytes_;  // 0 if there is no room for a log.
  KeyFilter filter_;
  IndexBuffers indexes_;
  alignas(kLineBytes) BufferTotals totals_;

  std::mutex draining_;  // Also guards the start of the log.
  std::atomic<bool> started_ = false;
  std::optional<WriteLog> log_;
  std::optional<Drainer> drainer_;
  std::atomic<std::uint64_t> bypasses_ = 0;

  std::atomic<bool> sweep_wanted_ = false;
  std::mutex sleeping_;
  std::condition_variable_any woken_;
  std::jthread thread_;
};

template <NodeLayout Layout>
std::optional<bool> WriteBuffer::get(IndexBuffer& index, const typename Layout::LookupKey& lookup,
                                     typename Layout::OwnedValue* value) {
  Sequence sequence = 0;
  bool present = false;
  {
    const RangeTable::Locked range = index.ranges().lock_covering(lookup.bytes());
    const RangeBuffer::Entry* const entry = range->find(lookup.bytes(), lookup.hash() ^ index.salt());
    if (entry == nullptr) return std::nullopt;
    sequence = entry->sequence;
    present = entry->erase == 0;
    if (value != nullptr) *value = Layout::value_from_bytes(range->change(*entry).value);
  }
  await_promise(sequence);
  return present;
}

}  // namespace pmtree::detail
