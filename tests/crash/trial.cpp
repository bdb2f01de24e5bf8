#include "crash/trial.hpp"

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "pmtree/error.hpp"
#include "support/errors.hpp"

namespace pmtree::testing {
namespace {

using Survives = Ledger::Survives;

std::string new_value(Layout layout, Random& random) {
  const std::size_t bytes = layout == Layout::words ? 8 : random() % (random() % 8 == 0 ? 255 : 40);
  std::string value;
  while (value.size() < bytes) value += big_endian(random());
  value.resize(bytes);
  return value;
}

/// The life of one image after its crash. Reading repairs nodes and checking replays logs, either of which could hide
/// a fault from what follows, so the order varies.
class Afterlife {
 public:
  Afterlife(Image& image, Ledger& ledger, Layout layout, Subject& index)
      : image_(image), random_(image.random()), ledger_(ledger), layout_(layout), index_(index) {}

  void run() {
    const std::vector<std::string> doubtful = ledger_.keys_in_flight();
    const auto order = random_() % 4;
    if (order == 0) require_sound(index_.check());
    if (order == 1) write_near(doubtful, 1);
    if (order == 2) read_some(doubtful);
    const std::uint64_t size = index_.size();
    ledger_.settle(index_.contents());
    require(size == ledger_.done().size(), "size() is wrong");
    image_.crash_point();
    for (int reads = 0; reads < 8; ++reads) require_value(pick(doubtful));
    write_near(doubtful, random_() % 32 == 0 && image_.simulator() == nullptr ? 80 : 3);
    if (order != 0 || random_() % 4 == 0) require_sound(index_.check());
    require(index_.size() == ledger_.done().size(), "size() is wrong after more writes");
    if (random_() % 8 == 0) ledger_.settle(index_.contents());
    index_.close();
    image_.crash_point();
  }

 private:
  std::string pick(const std::vector<std::string>& doubtful) {
    const Contents& done = ledger_.done();
    if (!doubtful.empty() && (done.empty() || random_() % 2 == 0)) return doubtful[random_() % doubtful.size()];
    if (done.empty()) return big_endian(random_());
    return std::next(done.begin(), static_cast<std::ptrdiff_t>(random_() % done.size()))->first;
  }

  void require_value(const std::string& key) {
    require(ledger_.holds({key, index_.get(key)}), "get() disagrees with the model");
  }

  void read_some(const std::vector<std::string>& doubtful) {
    const std::string key = pick(doubtful);
    ledger_.witness({key, index_.get(key)});
    image_.crash_point();
  }

  /// Into the nodes that the crash may have hurt.
  void write_near(const std::vector<std::string>& doubtful, int writes) {
    const std::string centre = pick(doubtful);
    for (; writes > 0; --writes) {
      Change change = {random_() % 4 == 0 ? pick(doubtful) : centre, new_value(layout_, random_)};
      if (random_() % 2 == 0 && !change.key.empty()) change.key.back() = static_cast<char>(random_());
      if (random_() % 4 == 0) change.value.reset();
      const std::vector<std::string> taken = ledger_.keys_in_flight();
      if (std::ranges::find(taken, change.key) != taken.end()) continue;
      const unsigned writer = ledger_.idle_writer();
      ledger_.begin({change}, Survives::all_or_nothing, writer);
      if (change.value) {
        index_.put(change.key, *change.value);
      } else {
        index_.erase(change.key);
      }
      ledger_.end(writer);
      image_.crash_point();
      require_value(change.key);
    }
  }

  Image& image_;
  Random& random_;
  Ledger& ledger_;
  Layout layout_;
  Subject& index_;
};

}  // namespace

Trial::Trial(const TrialPlan& plan)
    : plan_(plan),
      random_(plan.crashes.seed + 1),
      simulator_(plan.from_nothing ? Files() : empty_store(plan.layout), plan.crashes,
                 [this](Image& image) { verify(image, ledger_, closed_); }) {
  sampled(plan.from_nothing ? 1 : 0, [&] { boot(plan.mode); });
}

void Trial::boot(Durability mode) {
  Machine machine = simulator_.boot(mode);
  if (plan_.changes_node) machine.environment.topology = &moving_thread_;
  index_ = open(machine, plan_.max_bytes);
  generation_ = index_->storage().generation();
  simulator_.crash_point();
}

std::unique_ptr<Subject> Trial::open(Machine machine, std::uint64_t max_bytes) const {
  machine.environment.help_updater = false;
  if (plan_.divides_replay) machine.environment.replay_part_changes = 1;
  if (plan_.uses_lane_groups) machine.environment.root_lane_threads = 0;
  if (plan_.retires_in_steps) machine.environment.replay_record_words = 0;
  machine.environment.bulk_step_bytes = machine.options.durability == Durability::sync ? 128 : 4096;
  machine.options.max_bytes = max_bytes;
  if (plan_.buffers_in_sync && machine.options.durability == Durability::sync) {
    machine.options.write_buffer = true;
    machine.options.write_buffer_bytes = 64 << 10;
  }
  for (unsigned node = 0; node < plan_.numa_dirs; ++node) {
    machine.options.numa_dirs.push_back(machine.dir.parent_path() / "numa" / std::to_string(node));
  }
  return Subject::open(plan_.layout, machine);
}

/// Only the root tells a store that has lost its marker from one whose creation was cut short, which is begun anew.
void Trial::require_refusal_without_marker(Machine machine) const {
  machine.environment.probe = nullptr;
  const std::filesystem::path marker = machine.dir / "PMTREE";
  const std::filesystem::path aside = machine.dir.parent_path() / "marker";
  std::filesystem::rename(marker, aside);
  require(code_of([&] { return open(machine, 0); }) == Errc::corrupt, "a store without its marker is emptied");
  std::filesystem::rename(aside, marker);
}

void Trial::verify(Image& image, Ledger ledger, bool closed) const {
  constexpr std::array kModes = {Durability::adr, Durability::eadr, Durability::sync};
  const Durability mode = plan_.changes_mode ? kModes[image.random()() % kModes.size()] : image.mode();
  const Machine machine = image.boot([&](Image& next) { verify(next, ledger, false); }, mode);
  if (plan_.from_nothing && generation_ != 0) require_refusal_without_marker(machine);
  std::unique_ptr<Subject> index;
  try {
    index = open(machine, 0);
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt || !image.may_be_refused()) throw;
    return require(std::string_view(error.what()).find("before a reboot") != std::string_view::npos, error.what());
  }
  // Otherwise a lock that the crash left would seem to be held, and the first reader would wait for ever.
  require(index->storage().generation() > generation_, "a generation is used twice");
  require(!closed || index->storage().sealed(), "the store was closed, and has lost its seals");
  // A fence that recovery left out would be made up for by the same thread's next one.
  const bool elsewhere = image.simulator() != nullptr && chance(image.random(), 0.5);
  std::async(elsewhere ? std::launch::async : std::launch::deferred, [&] {
    Afterlife(image, ledger, plan_.layout, *index).run();
  }).get();
}

std::string Trial::key(std::uint64_t number) const {
  return big_endian(number) + std::string(packed() ? detail::mix(number) % 12 : 0, 'k');
}

std::string Trial::value() { return new_value(plan_.layout, random_); }

std::vector<Change> Trial::puts(std::uint64_t first, std::size_t count, std::uint64_t step) {
  std::vector<Change> changes;
  for (std::uint64_t number = first; changes.size() < count; number += step) changes.push_back({key(number), value()});
  return changes;
}

void Trial::perform(std::vector<Change> changes, Survives survives, unsigned writer,
                    const std::function<void()>& operation) {
  simulator_.exclusively([&] { ledger_.begin(std::move(changes), survives, writer); });
  try {
    operation();
  } catch (const Error& error) {
    // A write whose sync has failed may or may not have happened.
    if (error.code() != Errc::io) simulator_.exclusively([&] { ledger_.cancel(writer); });
    throw;
  }
  simulator_.exclusively([&] { ledger_.end(writer); });
  simulator_.crash_point();
}

void Trial::write(const Change& change, unsigned writer) {
  std::optional<std::string> old;
  std::uint64_t call = 0;
  simulator_.exclusively([&] {
    if (const auto found = ledger_.done().find(change.key); found != ledger_.done().end()) old = found->second;
    call = calls_++ % 3;
  });
  perform({change}, Survives::all_or_nothing, writer, [&] {
    const auto& [key, value] = change;
    if (!value) return require(index_->erase(key) == old.has_value(), "erase() gave the wrong answer");
    if (call == 0) return index_->put(key, *value);
    if (!old) return require(index_->insert(key, *value), "insert() refused");
    if (call == 1) return require(index_->update(key, *value), "update() refused");
    require(index_->compare_exchange(key, *old, *value), "compare_exchange() refused");
  });
}

void Trial::erase_range(std::uint64_t from, std::uint64_t to) {
  std::vector<Change> changes;
  const Contents& done = ledger_.done();
  for (auto at = done.lower_bound(key(from)); at != done.lower_bound(key(to)); ++at) changes.push_back({at->first, {}});
  perform(changes, Survives::any_prefix, 0,
          [&] { require(index_->erase_range(key(from), key(to)) == changes.size(), "erase_range() miscounted"); });
}

void Trial::apply(const std::vector<Change>& batch, unsigned writer) {
  perform(batch, Survives::all_or_nothing, writer, [&] { index_->apply(batch); });
}

void Trial::bulk_load(const std::vector<Change>& ascending) {
  perform(ascending, Survives::any_prefix, 0, [&] { index_->bulk_load(ascending); });
}

void Trial::catch_up() {
  index_->catch_up();
  simulator_.crash_point();
}

void Trial::reopen(Durability mode) {
  index_->close();
  closed_ = true;
  simulator_.crash_point();
  closed_ = false;
  boot(mode);
}

void Trial::with_failure(unsigned operations, const std::function<void()>& steps) {
  simulator_.fail_after(operations);
  std::optional<Error> error;
  quietly([&] { error = error_of(steps); });
  require(error && error->code() == Errc::io, "the failure was not reported");
  simulator_.crash_point();
  if (index_->is_open()) Ledger(ledger_).settle(index_->contents());  // Reading goes on.
  quietly([&] { index_.reset(); });
  simulator_.crash_point();
  quietly([&] { boot(plan_.mode); });
  ledger_.settle(index_->contents());
  require_sound(index_->check());
}

void Trial::sampled(double share, const std::function<void()>& steps) {
  double& current = simulator_.plan().point_share;
  const double before = std::exchange(current, current * share);
  steps();
  current = before;
}

void Trial::fill(std::uint64_t first, std::size_t count, std::uint64_t step) {
  quietly([&] {
    apply(puts(first, count, step));
    catch_up();
  });
}

}  // namespace pmtree::testing
