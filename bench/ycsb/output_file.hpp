#pragma once

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

namespace ycsb {

/// A file that the user named, whose failures are not silent.
class OutputFile {
 public:
  explicit OutputFile(std::string path, std::ios::openmode mode = std::ios::trunc)
      : path_(std::move(path)), out_(path_, mode | std::ios::binary) {
    check();
  }

  std::ostream& stream() { return out_; }

  void close() {
    out_.close();
    check();
  }

 private:
  void check() const {
    if (!out_) throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
  }

  std::string path_;
  std::ofstream out_;
};

}  // namespace ycsb
