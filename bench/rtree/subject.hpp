#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

namespace bench {

struct Rectangle {
  std::array<double, 2> min, max;
};

/// What queries found. Every subject must agree on it.
struct Hits {
  std::uint64_t count = 0;
  std::uint64_t id_sum = 0;

  void add(std::uint64_t id) {
    ++count;
    id_sum += id;
  }
  friend bool operator==(const Hits&, const Hits&) = default;
};

/// An R-tree under test.
class Subject {
 public:
  virtual ~Subject() = default;
  virtual void insert(const Rectangle& box, std::uint64_t id) = 0;
  /// Ends the inserts, and counts as part of them.
  virtual void finish() {}
  virtual void query(const Rectangle& window, Hits& hits) = 0;
};

/// Boost.Geometry's `rstar<16>`, in DRAM.
std::unique_ptr<Subject> make_boost();

/// libspatialindex's R*-tree on its disk storage, which never syncs, in files whose names start with `prefix`.
std::unique_ptr<Subject> make_spatialindex(std::string prefix);

}  // namespace bench
