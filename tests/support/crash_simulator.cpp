#include "support/crash_simulator.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "pmtree/detail/storage/format.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using Shape = Media::Loss::Shape;

/// A run may follow this many crashes and still be crashed.
constexpr unsigned kDeepest = 2;

/// An ordered store and an unlock or two: nothing that is worth tearing.
constexpr std::size_t kFewLines = 2;

/// The folder of the runs that follow `depth` crashes. They are kept, so that an image rewrites few pages.
Folder& folder_at(unsigned depth) {
  static std::array<Folder, kDeepest + 2> folders;
  return folders.at(depth);
}

bool is_cache_mode(Durability mode) { return mode == Durability::adr || mode == Durability::eadr; }

/// It has had unsafe shutdowns before, and has no more. So no image may be refused for one.
struct OnOneDevice final : detail::Topology {
  [[nodiscard]] unsigned node_count() const noexcept override { return 1; }
  [[nodiscard]] unsigned current_node() const noexcept override { return 0; }
  [[nodiscard]] bool maps_pmem(const detail::File& /*first_pool*/) const noexcept override { return true; }
  [[nodiscard]] std::optional<detail::PmemDevice> pmem_under(const detail::Inode& /*inode*/) const override {
    return detail::PmemDevice{.id = 1, .unsafe_shutdowns = 3, .numa_node = 0};
  }
};
const OnOneDevice kOnOneDevice;

Machine machine_at(unsigned depth, unsigned boots, Durability mode, detail::Probe* probe) {
  Machine machine = {folder_at(depth).path() / "store", {}, {}};
  machine.options.durability = mode;
  machine.options.write_buffer = false;
  machine.environment.probe = probe;
  machine.environment.boot_id = "boot " + std::to_string(boots);
  machine.environment.background = false;
  machine.environment.huge_pages = false;
  machine.environment.assume_dax = is_cache_mode(mode);
  machine.environment.topology = &kOnOneDevice;
  machine.environment.sparse_on_tmpfs = true;
  machine.environment.dirty_step_bytes = 2 * detail::kChunkBytes;
  machine.environment.first_pool_bytes = detail::kMinPoolBytes;
  machine.environment.largest_pool_bytes = detail::kMinPoolBytes;
  return machine;
}

}  // namespace

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::runtime_error(std::string(otherwise));
}

void require_sound(const CheckReport& report) {
  if (!report.problems.empty()) throw std::runtime_error("check() says: " + report.problems.front());
  require(report.leaked_bytes == 0, "check() finds a leak");
}

/// Threads are served in the order in which they came, so that each advances by one event at a time. Now and then one
/// stands back for longer, which lets whole operations of the others pass through the middle of its own.
class Simulator::Turn {
 public:
  explicit Turn(Simulator& simulator) : simulator_(simulator), lock_(simulator.mutex_) {
    const std::uint64_t ticket = simulator.tickets_++;
    simulator.turn_ended_.wait(lock_, [&] { return simulator.turns_ == ticket; });
    static_cast<void>(simulator.pending());
    lock_.unlock();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    lock_.lock();
    const std::uint64_t now = ++simulator_.turns_;
    if (simulator_.threads_.size() == 1 && simulator_.tickets_ == now) return;
    simulator_.turn_ended_.notify_all();
    if (!chance(simulator_.random_, 0.1)) return;
    const std::uint64_t until = now + 1 + simulator_.random_() % 24;
    // The others may be waiting for a lock that this thread holds: then none of them takes a turn.
    for (std::uint64_t seen = now - 1; simulator_.turns_ < until;) {
      if (std::exchange(seen, simulator_.turns_) == simulator_.turns_ && simulator_.tickets_ == seen) break;
      simulator_.turn_ended_.wait_for(lock_, std::chrono::microseconds(300));
    }
  }

 private:
  Simulator& simulator_;
  std::unique_lock<std::mutex> lock_;
};

Simulator::Simulator(const Files& start, const CrashPlan& plan, Verifier verifier)
    : plan_(plan),
      verifier_(std::move(verifier)),
      random_(plan.seed),
      tally_(std::make_shared<CrashTally>()),
      media_(start) {
  folder_at(0).restore(start);
  learn_inodes();
}

Simulator::Simulator(Simulator& parent, Media media, unsigned boots, Verifier verifier)
    : plan_(parent.plan_),
      verifier_(std::move(verifier)),
      depth_(parent.depth_ + 1),
      boots_(boots),
      mode_(parent.mode_),
      unprotected_(parent.unprotected_),
      random_(parent.random_()),
      tally_(parent.tally_),
      media_(std::move(media)) {
  plan_.point_share = plan_.later_point_share;
  plan_.images_a_point = std::min(plan_.images_a_point, 2U);
  plan_.kill_share = std::min(plan_.kill_share, 0.01);
  plan_.recrash_share = std::min(plan_.recrash_share, 0.01);
  learn_inodes();
}

void Simulator::learn_inodes() {
  for (const auto& [name, entry] : folder_at(depth_).list()) {
    if (!entry.is_folder) files_by_inode_[entry.inode] = media_.file_named(name);
  }
}

Machine Simulator::boot(Durability mode) {
  // A store that is opened a second time here has been closed; one that follows a crash has not.
  unprotected_ = mode == Durability::process || (unprotected_ && depth_ > 0);
  mode_ = mode;
  missed_a_point_ = true;
  threads_.clear();
  return machine_at(depth_, boots_, mode, this);
}

Files Simulator::files() { return folder_at(depth_).read(); }

std::string Simulator::name_of(const fs::path& path) const {
  const std::string name = (path / "").lexically_normal().parent_path().lexically_relative(folder_at(depth_).path());
  return name == "." ? "" : name;
}

Simulator::Capture Simulator::capture(std::span<const std::byte> bytes, bool is_word) {
  for (const Mapped& mapping : mappings_) {
    const std::size_t begin =
        reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(mapping.bytes.data());
    if (begin >= mapping.bytes.size()) continue;
    media_.observe(mapping.file, mapping.bytes, begin, begin + bytes.size(), is_word ? begin : Media::kNoWord);
    return {mapping.file, begin, begin + bytes.size(), media_.now()};
  }
  throw std::logic_error("the simulator was told of an address that lies in no mapped file");
}

void Simulator::observe_everything() {
  // Other threads run on until their next event, so only a pass that finds nothing new proves a consistent view.
  for (bool again = true; again;) {
    const Media::Time before = media_.now();
    std::map<std::string, Media::FileId> names;
    std::map<std::uint64_t, Media::FileId> inodes;
    for (const auto& [name, entry] : folder_at(depth_).list()) {
      if (entry.is_folder) {
        names[name] = Media::kFolder;
        continue;
      }
      const auto known = files_by_inode_.find(entry.inode);
      const Media::FileId file = known != files_by_inode_.end() ? known->second : media_.add_file();
      names[name] = inodes[entry.inode] = file;
      media_.observe(file, entry.bytes, media_.file_named(name) == file ? constant_start(name) : 0, entry.bytes.size());
    }
    files_by_inode_ = std::move(inodes);
    media_.observe_names(names);
    again = threads_.size() > 1 && media_.now() != before;
  }
}

void Simulator::empty_persistent_caches() {
  if (mode_ != Durability::eadr) return;
  for (const Mapped& mapping : mappings_) media_.persist(mapping.file, 0, mapping.bytes.size(), media_.now());
}

bool Simulator::meet(Barrier barrier) {
  tally_->barriers.insert(barrier);
  return barrier != plan_.dropped;
}

void Simulator::mapped(const fs::path& file, std::span<std::byte> bytes) {
  const Turn turn(*this);
  observe_everything();
  mappings_.push_back({media_.file_named(name_of(file)), bytes});
}

void Simulator::unmapping(std::span<std::byte> bytes) {
  const Turn turn(*this);
  observe_everything();
  empty_persistent_caches();
  std::erase_if(mappings_, [&](const Mapped& mapping) { return mapping.bytes.data() == bytes.data(); });
}

void Simulator::stored(const void* word) {
  const Turn turn(*this);
  capture({static_cast<const std::byte*>(word), 1}, true);
  if (mode_ == Durability::eadr) {
    offer_crash("an ordered store");
  } else {
    offer_kill("an ordered store");
  }
}

bool Simulator::flushing(detail::Site site, std::span<const std::byte> bytes) {
  const Turn turn(*this);
  if (!meet({site, false})) return false;
  if (mode_ == Durability::adr && !bytes.empty()) pending().flushes.push_back(capture(bytes));
  return true;
}

bool Simulator::fencing(detail::Site site) {
  const Turn turn(*this);
  // On files the sync that follows is the crash point.
  if (is_cache_mode(mode_)) offer_crash("the fence of site " + std::to_string(static_cast<unsigned>(site)));
  if (!meet({site, true})) return false;
  for (const Capture& flush : std::exchange(pending().flushes, {})) {
    media_.persist(flush.file, flush.begin, flush.end, flush.time);
  }
  return true;
}

void Simulator::syncing(std::span<const std::byte> bytes) {
  const Turn turn(*this);
  observe_everything();
  pending().sync = capture(bytes.first(1));
  pending().sync->end = pending().sync->begin + bytes.size();
}

void Simulator::synced(std::span<const std::byte> /*bytes*/) {
  const Turn turn(*this);
  const Capture sync = std::exchange(pending().sync, {}).value();
  media_.persist(sync.file, sync.begin, sync.end, sync.time);
  media_.persist_size(sync.file);
}

void Simulator::dropping_cache(const fs::path& file) {
  const Turn turn(*this);
  observe_everything();
  const std::string name = name_of(file);
  media_.drop_cache(media_.file_named(name), folder_at(depth_).list().at(name).bytes);
}

int Simulator::file_operation(detail::FileOp operation, const fs::path& file) {
  using detail::FileOp;
  const Turn turn(*this);
  if (operation == FileOp::map) return 0;
  // The sync of a mapping has just looked, and `synced` will say when it is done.
  const bool mapping_sync = operation == FileOp::sync && pending().sync;
  if (!mapping_sync) observe_everything();
  offer_crash("file operation " + std::to_string(static_cast<unsigned>(operation)) + " on " + name_of(file));
  const bool may_fail = operation == FileOp::write || operation == FileOp::sync || operation == FileOp::sync_directory;
  if (may_fail && until_failure_ && (*until_failure_)-- == 0) {
    until_failure_.reset();
    pending().sync.reset();
    if (operation == FileOp::sync) media_.fail_sync(media_.file_named(name_of(file)), random_);
    return EIO;
  }
  if (operation == FileOp::sync_directory) media_.persist_names(name_of(file));
  if (operation == FileOp::sync && !mapping_sync) {
    const Media::FileId id = media_.file_named(name_of(file));
    media_.persist(id, 0, SIZE_MAX, media_.now());
    media_.persist_size(id);
  }
  return 0;
}

void Simulator::crash_point() {
  const Turn turn(*this);
  unprotected_ = mode_ == Durability::process;
  offer_crash("the end of an operation", true);
}

void Simulator::exclusively(const std::function<void()>& action) {
  const Turn turn(*this);
  action();
  last_crash_ = 0;  // The same images may now be wrong.
}

void Simulator::offer_crash(const std::string& where, bool forced) {
  ++points_;
  offer_kill(where);
  const bool skip = !failure_.empty() || !chance(random_, plan_.point_share);
  const bool missed = std::exchange(missed_a_point_, skip);
  if (skip) return;
  observe_everything();
  if (std::exchange(last_crash_, media_.now()) == media_.now() && !forced) return;

  // A thread's ordered store may be seen before it is reported, and must then not be taken for part of a bulk write.
  Media::Loss loss = {Shape::mixed, Media::kLineBytes, threads_.size() == 1};
  std::set<std::uint64_t> made;
  const auto lose_power = [&] {
    std::uint64_t fingerprint = 0;
    // A device may copy a sector while it is being stored into, so sometimes only lines are whole.
    loss.unit_bytes = is_cache_mode(mode_) || chance(random_, 0.25) ? Media::kLineBytes : Media::kSectorBytes;
    const Files files = media_.after(loss, random_, fingerprint);
    if (made.insert(fingerprint).second) verify(files, false, where);
  };
  if (mode_ == Durability::eadr) {
    // Part of the way from the last point to this one.
    loss.bulk_only = true;
    if (loss.tears && !missed && media_.dirty_lines() > kFewLines) lose_power();
    empty_persistent_caches();
    made.clear();
  }
  // Once an operation has returned, losing everything is the hardest test; within one, any shape may be.
  constexpr std::array kShapes = {Shape::all_old, Shape::one_old, Shape::mixed, Shape::one_new,
                                  Shape::all_new, Shape::one_old, Shape::mixed};
  const std::size_t first = forced ? 0 : random_();
  const unsigned images = forced ? std::min(plan_.images_a_point, 2U) : plan_.images_a_point;
  for (unsigned image = 0; image < images; ++image) {
    loss.shape = kShapes[(first % kShapes.size() + image) % kShapes.size()];
    lose_power();
  }
}

void Simulator::offer_kill(const std::string& where) {
  // Where the caches are persistent, a kill and a power loss are the same.
  if (mode_ == Durability::eadr || !failure_.empty() || !chance(random_, plan_.kill_share * plan_.point_share)) return;
  observe_everything();
  verify(media_.cached(), true, where);
}

void Simulator::verify(const Files& files, bool killed, const std::string& where) {
  if (!failure_.empty()) return;
  folder_at(depth_ + 1).restore(files);
  ++tally_->images;
  tally_->kills += killed ? 1 : 0;
  tally_->later += depth_ > 0 ? 1 : 0;
  Image image(*this, files, killed);
  std::string wrong;
  try {
    verifier_(image);
  } catch (const std::exception& error) {
    wrong = error.what();
  }
  if (wrong.empty() && image.next_) wrong = image.next_->failure();
  if (wrong.empty()) return;
  failure_ = std::string(killed ? "a kill" : "a power loss") + " in " + std::string(to_string(mode_)) + " at point " +
             std::to_string(points_) + ", " + where + ", then:\n" + wrong;
}

Machine Image::boot(Verifier verifier, std::optional<Durability> mode) {
  const unsigned boots = parent_.boots_ + (killed_ ? 0 : 1);
  if (parent_.depth_ == kDeepest || !(killed_ || chance(random(), parent_.plan_.recrash_share))) {
    return machine_at(parent_.depth_ + 1, boots, mode.value_or(parent_.mode_), nullptr);
  }
  next_.reset(new Simulator(parent_, killed_ ? parent_.media_ : Media(files_), boots, std::move(verifier)));
  return next_->boot(mode.value_or(parent_.mode_));
}

void Image::crash_point() {
  if (next_) next_->crash_point();
}

}  // namespace pmtree::testing
