#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace ycsb {

/// The sum of i^-theta for i in 1..n, with theta in [0, 1). Past the first terms, a midpoint integral is as good.
inline double zeta(std::uint64_t n, double theta) {
  constexpr std::uint64_t kExactTerms = 10'000;
  double sum = 0;
  for (std::uint64_t i = 1; i <= std::min(n, kExactTerms); ++i) sum += std::pow(static_cast<double>(i), -theta);
  const auto integral = [theta](std::uint64_t to) {
    return std::pow(static_cast<double>(to) + 0.5, 1 - theta) / (1 - theta);
  };
  return n > kExactTerms ? sum + integral(n) - integral(kExactTerms) : sum;
}

/// Ranks from 0, the most popular, by the closed-form approximation that YCSB uses.
class Zipfian {
 public:
  Zipfian(std::uint64_t items, double theta)
      : items_(items), theta_(theta), zeta_two_(zeta(2, theta)), zeta_(zeta(items, theta)) {
    derive_eta();
  }

  void add_item() {
    zeta_ += std::pow(static_cast<double>(++items_), -theta_);
    derive_eta();
  }

  /// Maps a uniform draw from [0, 1) to a rank.
  [[nodiscard]] std::uint64_t rank(double draw) const {
    if (draw * zeta_ < 1) return 0;
    if (draw * zeta_ < zeta_two_) return 1;
    const double share = std::pow(eta_ * draw - eta_ + 1, 1 / (1 - theta_));
    return std::min(static_cast<std::uint64_t>(static_cast<double>(items_) * share), items_ - 1);
  }

 private:
  void derive_eta() {
    if (items_ > 2) eta_ = (1 - std::pow(2 / static_cast<double>(items_), 1 - theta_)) / (1 - zeta_two_ / zeta_);
  }

  std::uint64_t items_;
  double theta_;
  double zeta_two_;
  double zeta_;
  double eta_ = 0;
};

}  // namespace ycsb
