#pragma once

#include <cmath>
#include <cstddef>
#include <numbers>
#include <random>
#include <vector>

#include "subject.hpp"

namespace bench {

/// Seeded boxes in the unit square: spread evenly, or in 100 Gaussian clusters.
class Data {
 public:
  Data(std::size_t count, bool clustered) {
    // How many boxes share a unit of area with a typical one.
    const double density =
        static_cast<double>(count) / (clustered ? kClusters * 4 * std::numbers::pi * kSigma * kSigma : 1);
    spacing_ = 1 / std::sqrt(density);
    std::uniform_real_distribution<double> unit;
    std::normal_distribution<double> offset(0, kSigma);
    std::vector<std::array<double, 2>> centres(kClusters);
    for (auto& centre : centres) centre = {unit(random_), unit(random_)};
    boxes_.resize(count);
    for (Rectangle& box : boxes_) {
      const auto& centre = centres[random_() % kClusters];
      for (std::size_t axis = 0; axis < 2; ++axis) {
        box.min[axis] = clustered ? centre[axis] + offset(random_) : unit(random_);
        box.max[axis] = box.min[axis] + unit(random_) * spacing_;
      }
    }
  }

  [[nodiscard]] const std::vector<Rectangle>& boxes() const { return boxes_; }

  /// Squares, placed as the boxes are, that meet about `hits` boxes each.
  [[nodiscard]] std::vector<Rectangle> windows(std::size_t count, double hits) {
    const double half = (std::sqrt(hits) - 0.5) * spacing_ / 2;
    std::vector<Rectangle> windows(count);
    for (Rectangle& window : windows) {
      const auto [x, y] = boxes_[random_() % boxes_.size()].min;
      window = {{x - half, y - half}, {x + half, y + half}};
    }
    return windows;
  }

 private:
  static constexpr std::size_t kClusters = 100;
  static constexpr double kSigma = 0.01;

  std::mt19937_64 random_{1};
  double spacing_;
  std::vector<Rectangle> boxes_;
};

}  // namespace bench
