#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <string>

#include "input/text.hpp"

namespace ycsb {

/// One line on standard error, if that is a terminal, which is gone again when the work ends.
class Progress {
 public:
  explicit Progress(std::string_view label) : label_(printable(label)) { draw(""); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  ~Progress() {
    if (visible_) std::fputs("\r\033[K", stderr);
  }

  void show(std::uint64_t done, std::uint64_t total) const {
    constexpr std::size_t kWidth = 30;
    draw(fmt::format("[{:<{}}] {:3}%", std::string(done * kWidth / total, '#'), kWidth, done * 100 / total));
  }

 private:
  void draw(const std::string& bar) const {
    if (visible_) fmt::print(stderr, "\r{:<28} {}\033[K", label_, bar);
  }

  std::string label_;
  bool visible_ = isatty(STDERR_FILENO) == 1;
};

}  // namespace ycsb
