// Simulates power losses and kills under the real code, for any structure that is built on a Storage.
//
//   void verify(Image& image, Ledger ledger) {                  // By value: the image goes on with a life of its own.
//     const Machine machine = image.boot([&](Image& next) { verify(next, ledger); });
//     auto tree = open_my_tree(machine.dir, machine.options, machine.environment);
//     ledger.settle(contents_of(tree));                         // Throws if no crash could have left this.
//     require_sound(tree.check());
//     ...more writes, through the ledger...
//   }
//
//   Ledger ledger;
//   Simulator simulator(start, {.seed = 1}, [&](Image& image) { verify(image, ledger); });
//   const Machine machine = simulator.boot(Durability::adr);
//   auto tree = open_my_tree(machine.dir, machine.options, machine.environment);
//   ledger.begin({{key, value}});  tree.insert(...);  ledger.end();  simulator.crash_point();
//   EXPECT_EQ(simulator.failure(), "");
//
// `start` is empty, or better `files()` of an earlier simulator, since formatting a pool takes 30 ms.
// tests/crash/atomic_update_test.cpp is a whole example.
//
// The verifier is called from within each fence, sync and file operation, just before it takes effect:
//  - adr: each line that is not durable is old, new, or holds a prefix of its stores. A flush notes the line as it is
//    then, and the same thread's next fence makes that durable.
//  - sync, deferred and process: likewise for 512-byte sectors, and only a sync makes anything durable.
//  - eadr: the image is the memory as it stands, and is also taken after each ordered store.
//  - Stores that `Probe::stored` did not report are found by comparison, and reach the media in any order.
//  - A name may be in any state that it has had since its folder was synced, and a file may have its old size.
// A kill keeps the cache, and what was not durable can still be lost in the next run.
// A write or sync can be made to fail. The pages that a sync fails to write stay in the cache, and off the media.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "pmtree/detail/system/environment.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"
#include "support/media.hpp"

namespace pmtree::testing {

/// One of a site's two instructions.
struct Barrier {
  detail::Site site;
  bool is_fence;

  friend auto operator<=>(const Barrier&, const Barrier&) = default;
};

struct CrashPlan {
  std::uint64_t seed = 1;
  double point_share = 1;               ///< How many of the crash points are used.
  unsigned images_a_point = 4;          ///< At most. Equal images are verified once.
  double kill_share = 0.02;             ///< How many fences and ordered stores the process is also killed at.
  double recrash_share = 0.01;          ///< How many power losses are followed by more crashes. Every kill is.
  double later_point_share = 0.25;      ///< `point_share` for the run that follows a crash.
  std::optional<Barrier> dropped = {};  ///< Never executed.
};

struct CrashTally {
  std::uint64_t images = 0;
  std::uint64_t kills = 0;     ///< Among `images`.
  std::uint64_t later = 0;     ///< Among `images`: those of a run that itself followed a crash.
  std::set<Barrier> barriers;  ///< All that were met.
};

/// The arguments with which to open a store.
struct Machine {
  std::filesystem::path dir;
  Options options;
  detail::Environment environment;
};

/// The same, read-only and unwatched.
[[nodiscard]] inline Machine for_reading(Machine machine) {
  machine.options.read_only = true;
  machine.environment.probe = nullptr;
  return machine;
}

class Image;

/// Throws if the image is wrong.
using Verifier = std::function<void(Image&)>;

void require(bool holds, std::string_view otherwise);
/// No problem and no leak.
void require_sound(const CheckReport& report);

/// Threads may share a simulator, which makes them take turns. Only one simulator at a time may be built directly.
class Simulator final : public detail::Probe {
 public:
  Simulator(const Files& start, const CrashPlan& plan, Verifier verifier);

  /// No store may be open. The write buffer is off unless the caller turns it on.
  [[nodiscard]] Machine boot(Durability mode);

  /// May be changed between operations; a share of 0 hurries through the uninteresting ones.
  [[nodiscard]] CrashPlan& plan() noexcept { return plan_; }

  /// Crashes here too. Call it when an operation has returned.
  void crash_point();
  /// Lets so many writes and syncs, of files or folders, pass, and fails the next with EIO.
  void fail_after(unsigned operations) noexcept { until_failure_ = operations; }
  [[nodiscard]] bool will_fail() const noexcept { return until_failure_.has_value(); }
  /// Runs `action` while no image is being made or verified, to change what the verifier reads from another thread.
  void exclusively(const std::function<void()>& action);

  /// The first wrong image and how it came about, or nothing. No image is made after it.
  [[nodiscard]] const std::string& failure() const noexcept { return failure_; }
  [[nodiscard]] const CrashTally& tally() const noexcept { return *tally_; }
  /// The folder as it stands.
  [[nodiscard]] Files files();

  void mapped(const std::filesystem::path& file, std::span<std::byte> bytes) override;
  void unmapping(std::span<std::byte> bytes) override;
  void stored(const void* word) override;
  bool flushing(detail::Site site, std::span<const std::byte> bytes) override;
  bool fencing(detail::Site site) override;
  void syncing(std::span<const std::byte> bytes) override;
  void synced(std::span<const std::byte> bytes) override;
  void dropping_cache(const std::filesystem::path& file) override;
  int file_operation(detail::FileOp operation, const std::filesystem::path& file) override;

 private:
  friend class Image;
  class Turn;

  struct Mapped {
    Media::FileId file;
    std::span<const std::byte> bytes;
  };
  /// Part of a file, as it was at some time.
  struct Capture {
    Media::FileId file;
    std::size_t begin;
    std::size_t end;
    Media::Time time;
  };
  struct Pending {
    std::vector<Capture> flushes;
    std::optional<Capture> sync;
  };

  Simulator(Simulator& parent, Media media, unsigned boots, Verifier verifier);

  void learn_inodes();
  [[nodiscard]] std::string name_of(const std::filesystem::path& path) const;
  [[nodiscard]] Pending& pending() { return threads_[std::this_thread::get_id()]; }
  Capture capture(std::span<const std::byte> bytes, bool is_word = false);
  void observe_everything();
  void empty_persistent_caches();
  [[nodiscard]] bool meet(Barrier barrier);

  void offer_crash(const std::string& where, bool forced = false);
  void offer_kill(const std::string& where);
  void verify(const Files& files, bool killed, const std::string& where);

  CrashPlan plan_;
  Verifier verifier_;
  unsigned depth_ = 0;
  unsigned boots_ = 0;
  Durability mode_ = Durability::automatic;
  bool unprotected_ = false;
  Random random_;
  std::shared_ptr<CrashTally> tally_;
  std::string failure_;

  Media media_;
  std::map<std::uint64_t, Media::FileId> files_by_inode_;
  std::vector<Mapped> mappings_;
  std::map<std::thread::id, Pending> threads_;
  Media::Time last_crash_ = 0;
  std::uint64_t points_ = 0;
  bool missed_a_point_ = true;
  std::optional<unsigned> until_failure_;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::uint64_t tickets_ = 0;
  std::uint64_t turns_ = 0;
};

/// What a crash has left.
class Image {
 public:
  /// The machine after the crash. Some of them crash again, during recovery and later, and call `verifier` then.
  [[nodiscard]] Machine boot(Verifier verifier, std::optional<Durability> mode = {});

  /// The mode in force at the crash.
  [[nodiscard]] Durability mode() const noexcept { return parent_.mode_; }
  [[nodiscard]] bool killed() const noexcept { return killed_; }
  /// Whether a power loss has struck a store that was open in `process`, and that no later open has taken over.
  [[nodiscard]] bool may_be_refused() const noexcept { return !killed_ && parent_.unprotected_; }
  [[nodiscard]] Random& random() noexcept { return parent_.random_; }

  /// Null unless the booted machine is one that crashes again.
  [[nodiscard]] Simulator* simulator() const noexcept { return next_.get(); }
  /// As `Simulator::crash_point`, if there is one.
  void crash_point();

 private:
  friend class Simulator;

  Image(Simulator& parent, const Files& files, bool killed) : parent_(parent), files_(files), killed_(killed) {}

  Simulator& parent_;
  const Files& files_;
  bool killed_;
  std::unique_ptr<Simulator> next_;
};

}  // namespace pmtree::testing
