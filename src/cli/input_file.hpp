#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <system_error>

#include "text/escape.hpp"

namespace pmtree::cli {

/// A file that the command line names, where "-" is standard input.
class InputFile {
 public:
  explicit InputFile(const std::string& path) : name_(path == "-" ? "standard input" : escape(path)) {
    if (path == "-") return;
    file_.open(path, std::ios::binary);
    if (!file_) throw std::system_error(errno, std::generic_category(), "cannot open " + path);
    std::error_code not_a_plain_file;
    const std::uint64_t bytes = std::filesystem::file_size(path, not_a_plain_file);
    if (!not_a_plain_file) bytes_ = bytes;
  }

  [[nodiscard]] std::istream& stream() { return file_.is_open() ? file_ : std::cin; }
  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// 0 if unknown.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  std::string name_;
  std::ifstream file_;
  std::uint64_t bytes_ = 0;
};

}  // namespace pmtree::cli
