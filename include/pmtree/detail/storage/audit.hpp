#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {

/// Runs `work`, and keeps a `corrupt` that it throws for later.
template <class F>
void noting_damage(std::vector<Error>& damage, const F& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    damage.push_back(error);
  }
}

/// One run of `check()`. The structure claims each block that it reaches before it looks inside, which makes any walk
/// over damaged pointers safe and finite; what is allocated and never claimed has leaked. Writers must be paused.
class Audit {
 public:
  /// Verifies the pools' headers and tables.
  explicit Audit(Storage& storage);

  /// The size of the block that `from` points to at `ref`. Returns 0, and records why, unless it is allocated to
  /// `layer`, has at least `least_bytes` and has not been claimed before.
  [[nodiscard]] std::size_t claim(Ref from, Ref ref, Layer layer, std::size_t least_bytes);

  void problem(Ref where, std::string_view what);
  /// Notes a problem if the checksum of the block there is wrong, or should not be absent.
  void judge(Ref where, Checksum checksum, std::string_view what);
  /// For damage that was thrown as `corrupt`.
  void problem(const Error& error);
  [[nodiscard]] bool has_problems() const noexcept { return !report_.problems.empty(); }

  // A store that is only read leaves undone some of what a crash has cut short.

  /// The search layer may not have learnt of a change to this node.
  void excuse_node(Ref ref) { excused_.insert(ref); }
  [[nodiscard]] bool is_excused(Ref ref) const { return excused_.contains(ref); }
  /// A dropped index has yet to be freed.
  void excuse_leaks() noexcept { counts_leaks_ = false; }

  /// Runs `task` on each number below `count`, on several threads. Each gets an audit of its own, which can claim
  /// blocks and note problems. Those are reported in the order of the numbers.
  void in_parallel(std::size_t count, FunctionRef<void(Audit&, std::size_t)> task);

  /// Runs `walk`, in which the structure claims its blocks, and verifies every seal that still holds.
  [[nodiscard]] CheckReport run(FunctionRef<void()> walk);

 private:
  using Claims = std::vector<std::vector<std::atomic<std::uint64_t>>>;  // By pool, a bit for each line.

  Audit(Storage& storage, std::shared_ptr<Claims> claimed) noexcept : storage_(storage), claimed_(std::move(claimed)) {}

  void verify_pool(std::size_t number);
  void count_leaks();
  void add(std::string text);

  Storage& storage_;
  std::unique_lock<std::mutex> no_growth_;
  std::shared_ptr<Claims> claimed_;
  std::unordered_set<Ref> excused_;
  bool counts_leaks_ = true;
  CheckReport report_;
};

}  // namespace pmtree::detail
