// An index used as a short queue. Each seek for its head must get past all that has been erased.

#include "engines/pmtree.hpp"
#include "phases/phases.hpp"
#include "scratch_dir.hpp"
#include "steps.hpp"
#include "ycsb/engines/store.hpp"

namespace disk {
namespace {

class Queue {
 public:
  Queue(const Trial& trial, const std::filesystem::path& dir)
      : trial_(trial), index_(open_index(dir)), cursor_(index_.cursor()) {
    for (std::uint64_t number = 0; number < kLength; ++number) push(number);
  }

  /// Rounds of push, `seek_first` and erase, until `until` pops in all or the time is up. Returns a round's seconds.
  double run_rounds(std::uint64_t until) {
    const std::uint64_t before = pops_;
    Stopwatch watch;
    for (; pops_ < until && watch.lapped() < trial_.settings.seconds; watch.lap()) {
      push(pops_ + kLength);
      cursor_.seek_first();
      if (!cursor_.valid()) throw ycsb::WrongResult("the queue has no head");
      pop(cursor_.key());
    }
    return watch.lapped() / static_cast<double>(pops_ - before);
  }

  /// The same writes without the seeks, so that slow seeks cannot keep the run from getting there.
  void skip_rounds(std::uint64_t until) {
    while (pops_ < until) {
      push(pops_ + kLength);
      pop(Key::ordered(pops_).view());
      bench::throw_if_signalled();
    }
  }

 private:
  static constexpr std::uint64_t kLength = 100;

  void push(std::uint64_t number) {
    const Key key = Key::ordered(number);
    index_.put(key.view(), trial_.values.of(key.view()));
  }

  void pop(std::string_view head) {
    if (head != Key::ordered(pops_++).view() || !index_.erase(head)) {
      throw ycsb::WrongResult("the queue has the wrong head");
    }
  }

  const Trial& trial_;
  Index index_;
  Index::Cursor cursor_;
  std::uint64_t pops_ = 0;
};

}  // namespace

void run_queue(const Trial& trial) {
  if (!trial.wants_of_pmtree("queue")) return;
  const std::uint64_t window = trial.keys.size() / 50 + 1;
  const std::uint64_t late = std::max<std::uint64_t>(trial.keys.size(), window + 1);
  const bench::ScratchDir dir(trial.settings.dir);
  Queue queue(trial, dir.path());
  trial.report("queue/early", queue.run_rounds(window), Unit::seconds);
  queue.run_rounds(late);
  queue.skip_rounds(late);
  trial.report("queue/late", queue.run_rounds(late + window), Unit::seconds);
}

}  // namespace disk
