#pragma once

#include <functional>
#include <thread>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using detail::FileOp;

inline constexpr std::uint64_t kLeastBuffer = 64 << 10;

inline Options buffered(std::uint64_t bytes = kLeastBuffer, Durability mode = Durability::deferred) {
  return {.durability = mode, .emulate_pmem = true, .write_buffer = true, .write_buffer_bytes = bytes};
}

inline detail::Environment watched_by(detail::Probe* probe, bool background = false) {
  detail::Environment environment = small_environment(probe);
  environment.background = background;
  return environment;
}

class FileWatch final : public detail::Probe {
 public:
  explicit FileWatch(std::function<int(FileOp, const fs::path&)> decide) : decide_(std::move(decide)) {}
  int file_operation(FileOp operation, const fs::path& file) override { return decide_(operation, file); }

 private:
  std::function<int(FileOp, const fs::path&)> decide_;
};

inline bool is_log_sync(FileOp operation, const fs::path& file) {
  return operation == FileOp::sync && file.filename() == detail::kLogFileName;
}

/// The limit only keeps a failing test from hanging.
inline bool eventually(const std::function<bool()>& holds) {
  for (int polls = 0; polls < 60'000 && !holds(); ++polls) std::this_thread::sleep_for(1ms);
  return holds();
}

template <class Store>
auto& buffer_of(const Store& index) {
  return *detail::engine_of(index).buffer();
}

template <class Store>
std::uint64_t drained(const Store& index) {
  return detail::engine_of(index).storage().template at<detail::LogRoot>(detail::kLogRoot).drained.load();
}

class BufferFixture : public ::testing::Test {
 protected:
  template <class Store = Strings>
  [[nodiscard]] Store open(const Options& options, const detail::Environment& environment = watched_by(nullptr)) const {
    return open_small<Store>(dir_, options, environment);
  }
  /// Copies the files as a kill would leave them. No thread may be writing.
  void copy_as_killed() const {
    fs::remove_all(killed_);
    fs::copy(dir_, killed_);
  }
  template <class Store = Strings>
  [[nodiscard]] Store open_killed(const Options& options = {}, bool background = false) const {
    return open_small<Store>(killed_, options, watched_by(nullptr, background));
  }
  [[nodiscard]] std::uint64_t file_bytes() const {
    std::uint64_t total = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(dir_)) total += entry.file_size();
    return total;
  }

  Folder folder_;
  fs::path dir_ = folder_.path() / "store";
  fs::path killed_ = folder_.path() / "killed";
  ModelOf<Strings> model_;
};

}  // namespace pmtree::testing
