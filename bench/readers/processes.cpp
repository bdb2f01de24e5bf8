// A read-only process beside a writer: its gets against those of a thread in the writer's own process, and the writer's
// puts beside it against those beside a process that reads another store, and so takes as much of the machine.
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <functional>
#include <future>
#include <iostream>
#include <thread>

#include "scratch_dir.hpp"
#include "signals.hpp"
#include "trial.hpp"

namespace readers {
namespace {

using bench::require;
constexpr unsigned kTurns = 200;  // Many short ones, so that each side meets every stage of a drain.

/// Gets keys until `is_over()`, and returns the nanoseconds for one.
template <class T, class F>
double get_until(const Records<T>& records, const typename Records<T>::Index& index, bench::Draws& draws,
                 std::size_t span, const F& is_over) {
  double total = 0;
  double rounds = 0;
  do {
    total += Records<T>::get(index, records.draw(draws, 1000, span));
    ++rounds;
  } while (!is_over());
  return total / rounds;
}

/// A child process. The first byte that it is sent says which store to read, and the next stops it.
template <class T>
class Reader {
 public:
  enum class Which : char { live, other };

  /// It must be made before this process has any other thread.
  Reader(const Records<T>& records, std::size_t span, const std::array<std::filesystem::path, 2>& dirs) {
    std::array<int, 2> ends = {};
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "cannot make a socket");
    child_ = fork();
    require(child_ >= 0, "cannot start a process");
    socket_ = ends[child_ == 0 ? 0 : 1];
    close(ends[child_ == 0 ? 1 : 0]);
    if (child_ != 0) return;
    try {
      serve(records, span, dirs);
    } catch (const std::exception& error) {
      std::cerr << "pmtree-readers: " << error.what() << '\n';
    }
    _exit(0);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    close(socket_);
    waitpid(child_, nullptr, 0);
  }

  /// Returns the nanoseconds for one of the gets that it makes during `work`.
  template <class F>
  double during(Which which, const F& work) const {
    require(send(socket_, &which, 1, MSG_NOSIGNAL) == 1 && recv(socket_, &which, 1, 0) == 1, kFailed);
    work();
    double time = 0;
    require(send(socket_, &which, 1, MSG_NOSIGNAL) == 1 && recv(socket_, &time, sizeof time, 0) == sizeof time,
            kFailed);
    return time;
  }

 private:
  static constexpr const char* kFailed = "the reader's process has failed";

  void serve(const Records<T>& records, std::size_t span, const std::array<std::filesystem::path, 2>& dirs) const {
    std::array<std::optional<typename Records<T>::Index>, 2> indexes;
    bench::Draws draws(2);
    for (unsigned char which = 0; recv(socket_, &which, 1, 0) == 1;) {
      auto& index = indexes.at(which);
      if (!index) {
        index = Records<T>::Index::open(dirs.at(which), {.read_only = true});
        static_cast<void>(Records<T>::get(*index, records.draw(draws, span, span)));
      }
      // It has slept through the other sides' turns, and catches up with their writes before its own begins.
      static_cast<void>(Records<T>::get(*index, records.draw(draws, 1, span)));
      if (send(socket_, &which, 1, MSG_NOSIGNAL) != 1) break;
      pollfd stop = {socket_, POLLIN, 0};
      const double time = get_until(records, *index, draws, span, [&] { return poll(&stop, 1, 0) > 0; });
      if (recv(socket_, &which, 1, 0) != 1 || send(socket_, &time, sizeof time, MSG_NOSIGNAL) < 0) break;
    }
  }

  pid_t child_ = 0;
  int socket_ = -1;
};

template <class T>
void measure(const Settings& settings, Figures& figures) {
  using Which = typename Reader<T>::Which;
  const bench::ScratchDir scratch(settings.dir);
  const std::size_t span = settings.records;
  const Records<T> records(span);
  const std::array dirs = {scratch.path() / "live", scratch.path() / "other"};
  const Reader<T> reader(records, span, dirs);
  records.load(dirs[1], settings.options()).close();
  auto index = records.load(dirs[0], settings.options());

  bench::Draws draws(1);
  bench::Draws own_draws(3);
  const auto add = [&](const char* what, double time) {
    figures[std::string(Records<T>::kName) + what] += time / kTurns;
  };
  const auto own_during = [&](const auto& work) {
    std::packaged_task gets([&](const std::stop_token& stop) {
      return get_until(records, index, own_draws, span, [&] { return stop.stop_requested(); });
    });
    std::future<double> time = gets.get_future();
    std::jthread thread(std::move(gets));
    work();
    thread.request_stop();
    return time.get();
  };
  const auto puts = [&] { return Records<T>::put(index, records.draw(draws, span / 40, span)); };
  const auto rest = [&] { std::this_thread::sleep_for(std::chrono::nanoseconds(span * 5)); };

  puts();
  static_cast<void>(Records<T>::get(index, records.draw(draws, span, span)));
  for (const Which which : {Which::live, Which::other}) reader.during(which, [] {});
  for (unsigned turn = 0; turn < kTurns; ++turn, bench::throw_if_signalled()) {
    add("/idle/reader", reader.during(Which::live, rest));
    add("/idle/own", own_during(rest));
  }
  // Drains come in a cycle of their own, which a fixed order could fall in step with.
  std::array<std::function<void()>, 4> steps = {
      [&] { add("/busy/reader", reader.during(Which::live, [&] { add("/put/reader", puts()); })); },
      [&] { reader.during(Which::other, [&] { add("/put/other", puts()); }); },
      [&] { add("/busy/own", own_during(puts)); }, [&] { add("/put/alone", puts()); }};
  for (unsigned turn = 0; turn < kTurns; ++turn, bench::throw_if_signalled()) {
    for (std::size_t left = steps.size(); left != 0; --left) {
      std::swap(steps[draws.below(left)], steps[left - 1]);
      steps[left - 1]();
    }
  }
}

}  // namespace

void measure_processes(const Settings& settings, Figures& figures) {
  measure<std::uint64_t>(settings, figures);
  measure<std::string>(settings, figures);
}

}  // namespace readers
