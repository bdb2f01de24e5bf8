// The fixture of the concurrent tests: a store in each mode and shape, and threads that stall inside its protocols.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <latch>
#include <random>
#include <thread>
#include <tuple>

#include "concurrency/subject.hpp"
#include "index/stores.hpp"
#include "pmtree/detail/platform/cpu.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

using Number = Subject::Number;
using Entry = Subject::Entry;

/// Multiplies the length of a run. Sanitizers are slower, and find more in each step.
inline constexpr unsigned kEffort = PMTREE_TSAN || PMTREE_ASAN ? 1 : 2;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}
  Number below(Number limit) { return random_() % limit; }
  bool one_in(Number count) { return below(count) == 0; }

 private:
  std::mt19937_64 random_;
};

/// Takes the processor from threads that hold locks, are between the steps of a split or merge, or are replaying.
class Stalls final : public detail::Probe {
 public:
  void reached(detail::Moment moment) override {
    const std::uint64_t count = counts_[static_cast<std::size_t>(moment)].fetch_add(1, std::memory_order_relaxed);
    if (count % 61 == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    } else if (count % 13 == 0) {
      std::this_thread::yield();
    }
  }
  [[nodiscard]] std::uint64_t count(detail::Moment moment) const { return counts_[static_cast<std::size_t>(moment)]; }

 private:
  std::array<std::atomic<std::uint64_t>, 16> counts_{};
};

/// Each thread says which NUMA node it is on.
struct ThreeNodes final : detail::Topology {
  static inline thread_local unsigned own = 0;

  [[nodiscard]] unsigned node_count() const noexcept override { return 3; }
  [[nodiscard]] unsigned current_node() const noexcept override { return own; }
};

/// Calls `work(0)` to `work(count - 1)`, each on a thread, all alive at once.
inline void in_threads(unsigned count, const std::function<void(unsigned)>& work) {
  std::latch started(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      started.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

/// Has `writers` threads each repeat `write(thread)` for as long as `observers` threads are in `observe(thread)`.
inline void beside_writers(unsigned writers, const std::function<void(unsigned)>& write, unsigned observers,
                           const std::function<void(unsigned)>& observe) {
  const auto repeat = [&](const std::stop_token& stop) {
    in_threads(writers, [&](unsigned thread) {
      while (!stop.stop_requested()) write(thread);
    });
  };
  const std::jthread writing(repeat);
  in_threads(observers, observe);
}

class Race : public ::testing::TestWithParam<std::tuple<Mode, Shape>> {
 public:
  /// Every shape in the first mode. The others take turns with the shapes.
  static auto every_case() {
    std::vector<ParamType> cases;
    const std::vector<Mode> modes = every_mode();
    for (std::size_t mode = 0; mode < modes.size(); ++mode) {
      for (const Shape shape : {Shape::words, Shape::packed, Shape::overflow}) {
        if (mode == 0 || (mode + static_cast<std::size_t>(shape)) % 3 == 0) cases.emplace_back(modes[mode], shape);
      }
    }
    return ::testing::ValuesIn(cases);
  }
  static std::string name_of(const ::testing::TestParamInfo<ParamType>& info) {
    constexpr std::array kShapes = {"_words", "_packed", "_overflow"};
    return std::get<Mode>(info.param).name + kShapes.at(static_cast<std::size_t>(std::get<Shape>(info.param)));
  }

 protected:
  [[nodiscard]] std::unique_ptr<Subject> open(const detail::Environment& environment,
                                              const std::string& name = "store") const {
    return Subject::open(std::get<Shape>(GetParam()), folder_.path() / name, std::get<Mode>(GetParam()).options,
                         environment);
  }

  Folder folder_;
  Stalls stalls_;
};

}  // namespace pmtree::testing
